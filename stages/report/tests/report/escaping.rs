//! A user's names stay text in every format.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::json;

use crate::study::{self, HOSTILE};
use crate::{cells, lettering};

static FILES: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| study::hostile().report(json!({})));

fn ending_in(ending: &str) -> impl Iterator<Item = &'static String> {
    FILES.iter().filter(move |(path, _)| path.ends_with(ending)).map(|(_, content)| content)
}

#[test]
fn in_html() {
    let html = &FILES["report.html"];
    assert!(!html.contains("<script"));
    assert_eq!(html.matches("</title>").count(), 1);
    for cell in ["&lt;script&gt;", "=1+1", "a_b &amp; 50%", "甲状腺"] {
        assert!(html.contains(&format!("<td>{cell}</td>")), "{cell}");
    }
}

#[test]
fn in_svg() {
    assert!(ending_in(".svg").all(|svg| !lettering(svg).is_empty() && !svg.contains("<script")));
    for figure in ["classes", "importance-script", "scores", "roc"] {
        let texts = lettering(&FILES[&format!("figures/{figure}.svg")]);
        assert!(HOSTILE[..4].iter().all(|name| texts.iter().any(|text| text == name)), "{figure}: {texts:?}");
    }
}

#[test]
fn in_spreadsheets() {
    let is_formula = |cell: &String| cell.starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    assert!(ending_in(".csv").flat_map(|csv| cells(csv)).flatten().all(|cell| !is_formula(&cell)));
    let csv = &FILES["tables/columns.csv"];
    assert!(csv.starts_with('\u{feff}'), "Excel needs a byte-order mark to read UTF-8");
    let (headings, columns) = (&cells(csv)[0], cells(csv).into_iter().map(|row| row[0].clone()).collect::<Vec<_>>());
    assert_eq!(headings[4..8], ["<script>", "'=1+1", "a_b & 50%", "甲状腺"]);
    assert_eq!(columns[1..5], headings[4..8]);
}

#[test]
fn in_latex() {
    let board = &FILES["tables/leaderboard.tex"];
    for row in [
        r"\textless{}script\textgreater{} & ",
        "=1+1 & ",
        r"a\_b \& 50\% & ",
        "甲状腺 & ",
        r"{[}x{]}\textbackslash{}input\{y\}\textbar{}\$\#\textasciitilde{}\textasciicircum{} & ",
    ] {
        assert!(board.lines().any(|line| line.starts_with(row)), "{row}");
    }
    assert!(ending_in(".tex").all(|tex| !tex.contains(r"\input") && !tex.contains("a_b") && !tex.contains("50%")));
}

#[test]
fn in_markdown() {
    let board = &FILES["tables/leaderboard.md"];
    assert!(board.contains(r"| a\_b &amp; 50% |") && board.contains(r"| \[x\]\\input{y}\|\$\#\~^ |"), "{board}");
    assert!(ending_in(".md").all(|markdown| !markdown.contains('<')));
    assert!(board.lines().skip(2).all(|line| line.replace(r"\|", "").matches('|').count() == 9));
}

#[test]
fn in_file_names() {
    let is_plain = |name: &str| name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-');
    for path in FILES.keys() {
        assert!(path.split(['/', '.']).all(|part| !part.is_empty() && is_plain(part)), "{path}");
    }
}
