//! The one table that all parts fill.

use std::fmt;

struct Row {
    name: String,
    figure: String,
    target: String,
    is_missed: bool,
}

#[derive(Default)]
pub struct Table(Vec<Row>);

impl Table {
    pub fn heading(&mut self, text: &str) {
        self.push(format!("\n{text}"), String::new(), String::new(), false);
    }

    /// A figure that has no target.
    pub fn note(&mut self, name: &str, figure: f64) {
        self.push(format!("  {name}"), number(figure), String::new(), false);
    }

    pub fn at_most(&mut self, name: &str, figure: f64, limit: f64) {
        // A ratio of two zeros is no measurement.
        let is_missed = figure.is_nan() || figure > limit;
        let target = format!("at most {}", number(limit));
        self.push(format!("  {name}"), number(figure), target, is_missed);
    }

    /// A part that did not get to its end.
    pub fn failure(&mut self, cause: &str) {
        self.push(format!("  {cause}"), String::new(), String::new(), true);
    }

    pub fn has_miss(&self) -> bool {
        self.0.iter().any(|row| row.is_missed)
    }

    fn push(&mut self, name: String, figure: String, target: String, is_missed: bool) {
        self.0.push(Row {
            name,
            figure,
            target,
            is_missed,
        });
    }
}

fn number(figure: f64) -> String {
    let decimals = match figure {
        _ if figure.fract() == 0.0 => 0,
        ..10.0 => 3,
        _ => 1,
    };
    format!("{figure:.decimals$}")
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for row in &self.0 {
            let verdict = if row.is_missed { "MISSED" } else { "" };
            let (name, figure, target) = (&row.name, &row.figure, &row.target);
            let line = format!("{name:<64}{figure:>9}  {target:<16}{verdict}");
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
