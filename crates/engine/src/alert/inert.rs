//! Keeps text from logs and jobs from mentioning anyone or becoming a link, wherever it is shown.
//!
//! Every change can be seen. An invisible character would spoil a pasted command with no sign why.

/// Endings of files, settings and private hosts that are no top-level domain.
const NOT_DOMAINS: &str = "conf controllers core default err events file idmapd inotify internal js json key \
                           leases local log lua memory mountd neigh netfilter nfsd out pcluster service slice \
                           socket somaxconn state statd toml tool txt yaml";
/// Browsers take each of these for a dot in a host name.
const DOTS: [char; 4] = ['.', '\u{3002}', '\u{ff0e}', '\u{ff61}'];

/// For mail, SMS and JSON, any of which a program may pass on to a chat.
pub fn plain(text: &str) -> String {
    defused(text).replace("<!", "< !").replace("<#", "< #")
}

/// For Slack and its kin, which show these three entities as the characters that they stand for.
pub fn chat(text: &str) -> String {
    defused(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// For a subject, which programs compare. That of a node, job, device or process stays as it is.
pub fn name(text: &str) -> String {
    let is_ordinary = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:[]".contains(c));
    if is_ordinary && !text.contains("//") { text.into() } else { plain(text) }
}

fn defused(text: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || "/_-".contains(c) || DOTS.contains(&c);
    let words = text.split_inclusive(|c| !is_in_word(c));
    let text: String = words.map(without_domains).collect();
    text.replace("://", "[:]//").replace('@', "[@]").replace("](", "] (")
}

/// Chat programs make a link of a bare `example.com`, but not of a path.
fn without_domains(word: &str) -> String {
    if word.starts_with('/') && !word.contains("//") {
        return word.into();
    }
    let mut safe = String::with_capacity(word.len());
    for (at, c) in word.char_indices() {
        if DOTS.contains(&c) && !safe.is_empty() && could_end_a_domain(&word[at + c.len_utf8()..]) {
            safe += "[.]";
        } else {
            safe.push(c);
        }
    }
    safe
}

fn could_end_a_domain(rest: &str) -> bool {
    let label = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    // A trailing underscore may be the end of italics.
    let label = label.trim_end_matches('_');
    label.chars().count() > 1
        && label.chars().all(char::is_alphabetic)
        && !NOT_DOMAINS.split(' ').any(|known| known == label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentions_and_links_become_text() {
        for (hostile, shown) in [
            ("<!channel> <@U1> <#C1>", "&lt;!channel&gt; &lt;[@]U1&gt; &lt;#C1&gt;"),
            ("@here &#64;all", "[@]here &amp;#64;all"),
            ("<https://a.example/x|pay>", "&lt;https[:]//a[.]example/x|pay&gt;"),
            ("[pay](//a.example)", "[pay] (//a[.]example)"),
            ("WWW.A.EXAMPLE, _a.example_", "WWW.A[.]EXAMPLE, _a[.]example_"),
            ("a\u{3002}example a.xn--p1ai a.рф", "a[.]example a[.]xn--p1ai a[.]рф"),
            ("/x,a.example ann@a.example", "/x,a[.]example ann[@]a[.]example"),
        ] {
            assert_eq!(chat(hostile), shown);
        }
        assert_eq!(plain("<!here> <#C1> a > b"), "< !here> < #C1> a > b");
        assert_eq!(["n1.example", "dd[41]", "@all[7]"].map(name), ["n1.example", "dd[41]", "[@]all[7]"]);
    }

    #[test]
    fn figures_paths_and_commands_stay_as_they_are() {
        let text = "192.0.2.7 waited 1.5 s, e.g. for slurm.conf. Run `sysctl -w net.ipv4.neigh.default.gc_thresh3=1`, \
                    `du -x /mnt/my.data` and `/opt/a/status.sh >/dev/null`...";
        assert_eq!(plain(text), text);
    }
}
