#!/bin/bash
# Installs, upgrades or removes headwatch on a head node. It stands alone, because ParallelCluster
# runs it under a random name with no siblings, and it must work with bash 4.2.

usage() {
    cat <<'TEXT'
Usage: install.sh --source WHERE [OPTION...]
       install.sh --uninstall

  --source WHERE     A release's folder, or one tarball in it: s3://..., https://... or a local path
  --sha256 HEX       The tarball's checksum (default: from SHA256SUMS beside it)
  --topic-arn ARN    The SNS topic for alerts
  --alerts-by WHO    daemon (default), or alarms where the head may not publish to SNS
  --max-threads N    The ceiling on nfsd threads
  --watch-only       Never change nfsd
  --logs-route       Send metrics through CloudWatch Logs, for subnets without internet
  --no-cloudwatch    Send no metrics or events
  --cluster NAME     The cluster's name (default: ParallelCluster's, or the host name)
  --apply            Also run `headwatch aws apply`
  --timeout SECONDS  Give up after this long (default: 300)
  --strict           Exit 1 on a problem. Without it this always exits 0, so that it never fails a cluster
  --uninstall        Remove headwatch, its settings, its recordings, and what --apply made
TEXT
}

export PATH=${PATH:+$PATH:}/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 022
BINARY=/usr/bin/headwatch
UNIT=/etc/systemd/system/headwatch.service
ETC=/etc/headwatch
CONFIG=$ETC/headwatch.toml
# What this script last wrote and installed, and whether it made alarms.
WRITTEN=$ETC/.written.toml
MANIFEST=$ETC/.installed-files
APPLIED=$ETC/.applied

say() { printf 'headwatch install: %s\n' "$*"; }
fail() {
    say "PROBLEM: $*"
    exit 1
}

parse_options() {
    origin='' checksum='' topic='' sender=daemon threads='' cluster='' watch_only='' route=metrics cloudwatch=true apply='' uninstall=''
    while [ $# -gt 0 ]; do
        case $1 in
            --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
            --source) take origin '.' "$@" && shift ;;
            --sha256) take checksum '^[0-9A-Fa-f]{64}$' "$@" && shift ;;
            --topic-arn) take topic '^arn:[a-z-]+:sns:[a-z0-9-]+:[0-9]+:[A-Za-z0-9_-]+$' "$@" && shift ;;
            --alerts-by) take sender '^(daemon|alarms)$' "$@" && shift ;;
            --max-threads) take threads '^[1-9][0-9]{0,3}$' "$@" && shift ;;
            --cluster) take cluster '^[A-Za-z0-9._-]+$' "$@" && shift ;;
            --timeout) take _ '^[1-9][0-9]*$' "$@" && shift ;;
            --watch-only) watch_only=true ;;
            --logs-route) route=logs ;;
            --no-cloudwatch) cloudwatch=false ;;
            --apply) apply=true ;;
            --uninstall) uninstall=true ;;
            --strict) ;;
            *) fail "unknown option $1; --help lists them" ;;
        esac
        shift
    done
}

# take VARIABLE PATTERN OPTION VALUE
take() {
    [[ ${4-} =~ $2 ]] || fail "$3 cannot be '${4-}'; --help says more"
    printf -v "$1" %s "$4"
}

cfnconfig() {
    sed -n "s/^$1=//p" /etc/parallelcluster/cfnconfig 2>/dev/null | tail -n 1 | tr -d "\"'\r"
}

use_cluster_proxy() {
    local proxy
    proxy=$(cfnconfig cfn_proxy)
    if [ -n "$proxy" ] && [ "$proxy" != NONE ]; then
        export https_proxy=$proxy http_proxy=$proxy no_proxy=localhost,127.0.0.1,169.254.169.254${no_proxy:+,$no_proxy}
    fi
}

fetch() {
    local region
    region=$(cfnconfig cfn_region)
    case $1 in
        s3://*)
            aws s3 cp --only-show-errors --cli-connect-timeout 10 --cli-read-timeout 30 ${region:+--region "$region"} \
                ${AWS_ENDPOINT_URL:+--endpoint-url "$AWS_ENDPOINT_URL"} "$1" "$2" ;;
        https://*) curl -fsSL --proto =https --proto-redir =https --connect-timeout 10 --max-time 90 --retry 2 -o "$2" "$1" ;;
        *://*) fail "$1 is not s3://, https:// or a local path" ;;
        *) cp -- "$1" "$2" ;;
    esac || fail "cannot fetch $1"
}

# Leaves the verified package in $work/new.
download() {
    local folder=${origin%/} name=''
    if [[ $origin == *.tar.gz ]]; then folder=$(dirname -- "$origin") name=${origin##*/}; fi
    if [ -z "$name" ] || [ -z "$checksum" ]; then
        fetch "$folder/SHA256SUMS" "$work/sums"
        [ -n "$name" ] || name=$(grep -o "headwatch-[0-9A-Za-z.+-]*-$(uname -m)\.tar\.gz" "$work/sums" | sort -V | tail -n 1)
        [ -n "$name" ] || fail "$folder/SHA256SUMS lists no tarball for $(uname -m)"
        [ -n "$checksum" ] || checksum=$(tr -d '\r*' <"$work/sums" | awk -v name="$name" '$2 == name { print $1 }')
    fi
    fetch "$folder/$name" "$work/package"
    [ "$(sha256sum <"$work/package")" = "${checksum,,}  -" ] || fail "wrong checksum for $name; nothing was changed"
    mkdir "$work/new"
    tar -xzf "$work/package" -C "$work/new" --strip-components=1 --no-same-owner || fail "cannot unpack $name"
    [ -f "$work/new$BINARY" ] || fail "$name is not a headwatch package"
    mkdir -p "$work/new${UNIT%/*}"
    mv "$work/new/usr/lib/systemd/system/headwatch.service" "$work/new$UNIT"
    rm -rf "$work/new$ETC"
}

add_config() {
    mkdir -p "$work/new$ETC"
    {
        echo "# Written by install.sh, which leaves it alone once you edit it."
        echo "# /usr/share/doc/headwatch/headwatch.toml explains every setting."
        [ -z "$cluster" ] || echo "cluster = \"$cluster\""
        printf '\n[control]\nwatch_only = %s\n' "${watch_only:-false}"
        [ -z "$threads" ] || echo "max_threads = $threads"
        printf '\n[cloudwatch]\nenabled = %s\nroute = "%s"\n' "$cloudwatch" "$route"
        printf '\n[alerts]\ntopic_arn = "%s"\nsender = "%s"\n' "$topic" "$sender"
    } >"$work/new$WRITTEN"
    if [ -e "$CONFIG" ] && ! cmp -s "$CONFIG" "$WRITTEN"; then
        say "keeping your edited $CONFIG; what the options would have set is in $WRITTEN"
    else
        cp "$work/new$WRITTEN" "$work/new$CONFIG"
    fi
}

files_in() { (cd "$1" && find . -type f | cut -c 2-); }

# By renaming, so that a running binary is never overwritten.
put() { mkdir -p "${2%/*}" && cp -p "$1" "$2.new" && mv -f "$2.new" "$2"; }

start() {
    systemctl daemon-reload && systemctl enable headwatch 2>/dev/null && systemctl restart headwatch || return 1
    local pid
    pid=$(systemctl show -p MainPID headwatch)
    sleep 3
    systemctl is-active --quiet headwatch && [ "$pid" = "$(systemctl show -p MainPID headwatch)" ]
}

roll_back() {
    trap - TERM
    journalctl --no-pager -n 10 -u headwatch
    systemctl stop headwatch
    [ -e "$work/old$BINARY" ] || systemctl disable headwatch 2>/dev/null
    while read -r file; do
        if [ -e "$work/old$file" ]; then put "$work/old$file" "$file"; else rm -f "$file" "$file.new"; fi
    done <"$work/changed"
    if [ -e "$BINARY" ]; then
        start && fail "the new version did not start, so the old one is back"
        fail "the new version did not start, and nor does the old one"
    fi
    systemctl daemon-reload
    fail "headwatch did not start, so it was removed again"
}

switch_over() {
    local file
    files_in "$work/new" | while read -r file; do cmp -s "$work/new$file" "$file" || echo "$file"; done >"$work/changed"
    if [ ! -s "$work/changed" ] && systemctl is-active --quiet headwatch; then
        say "already up to date"
        return
    fi
    while read -r file; do
        [ ! -e "$file" ] || put "$file" "$work/old$file" || fail "cannot keep a copy of $file"
    done <"$work/changed"
    trap roll_back TERM
    while read -r file; do put "$work/new$file" "$file" || roll_back; done <"$work/changed"
    start || roll_back
    trap - TERM
    touch "$MANIFEST"
    files_in "$work/new" | sort -u -o "$MANIFEST" - "$MANIFEST"
    say "$("$BINARY" --version) is running"
}

install_headwatch() {
    [ -n "$origin" ] || fail "--source is missing; --help says more"
    if { dpkg-query -S "$BINARY" || rpm -qf "$BINARY"; } >/dev/null 2>&1; then
        fail "$BINARY belongs to a .deb or .rpm; upgrade it with the package manager"
    fi
    download
    add_config
    switch_over
    local applied=0
    if [ -n "$apply" ]; then
        touch "$APPLIED"
        "$BINARY" aws apply || applied=$?
    fi
    "$BINARY" check
    [ $? -lt 2 ] || fail "headwatch check could not run"
    [ $applied = 0 ] || fail "the daemon is running, but its alarms and dashboard were not made"
}

remove_headwatch() {
    local destroyed=0
    [ -e "$MANIFEST" ] || { say "nothing that this script installed is here" && return; }
    [ ! -e "$APPLIED" ] || "$BINARY" aws destroy || destroyed=$?
    systemctl stop headwatch
    systemctl disable headwatch 2>/dev/null
    xargs -d '\n' rm -f <"$MANIFEST"
    rm -rf "$ETC" /var/lib/headwatch /run/headwatch /usr/share/doc/headwatch
    systemctl daemon-reload
    say "removed; a raised thread count stays until nfsd restarts"
    [ $destroyed = 0 ] || fail "the alarms are still there, and the heartbeat will page: run \`headwatch aws destroy\` elsewhere"
}

main() {
    parse_options "$@"
    case $(cfnconfig cfn_node_type) in
        '' | HeadNode | MasterServer) ;;
        *) say "not a head node, so there is nothing to do" && return ;;
    esac
    [ "$(id -u)" = 0 ] || fail "run this as root"
    [ -d /run/systemd/system ] || fail "systemd is not running"
    exec 9>/run/headwatch-install.lock
    flock -w 60 9 || fail "another install is running"
    work=$(mktemp -d) || fail "cannot make a temporary folder"
    trap 'rm -rf "$work" /run/headwatch-install.lock' EXIT
    use_cluster_proxy
    if [ -n "$uninstall" ]; then remove_headwatch; else install_headwatch; fi
}

# The work happens in a child with a time limit, so that nothing in it can fail or hold up a cluster.
if [ -n "${HEADWATCH_INSTALL_CHILD-}" ]; then
    main "$@"
    exit
fi
[[ " $* " != *" --help "* ]] || { usage && exit 0; }
limit=300
[[ ! " $* " =~ \ --timeout[\ =]([1-9][0-9]*)\  ]] || limit=${BASH_REMATCH[1]}
HEADWATCH_INSTALL_CHILD=1 timeout --kill-after 60 "$limit" bash "$0" "$@" </dev/null 2>&1
status=$?
[ $status -lt 124 ] || say "PROBLEM: gave up after $limit s"
if [ $status != 0 ]; then
    [[ " $* " != *" --strict "* ]] || exit 1
    say "exiting 0 all the same; --strict would make this an error"
fi
exit 0
