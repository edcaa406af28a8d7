use headwatch_model::Report;

/// One line for each silence in force.
pub fn lines(_: &Report) -> Vec<String> {
    Vec::new()
}
