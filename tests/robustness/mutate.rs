//! A seeded mutation fuzzer. It knows words, lines and brackets, so that most cases get past a reader's first check.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use foldwise::api::{Random, Task};
use rand::RngExt;
use rand::seq::IndexedRandom;

const NUMBERS: &str =
    "0 1 2 -1 -0 255 65536 4294967295 4294967296 18446744073709551615 1e308 -1e308 1e-320 0.5 nan null";
const MARKS: &str =
    "\"|'|\\|,|;|\t|\n|\r|\r\n| |{|}|[|]|:|: |- |? |&a |*a|!|#|%|@|.|/|=|(|é|€|\u{a0}|\u{feff}|\u{2028}|\0";

/// Gives `read` mutations of the seeds, with their numbers. It says whether it took the case, and must not panic.
pub fn survives(name: &str, seeds: &[Vec<u8>], cases: usize, mut read: impl FnMut(&[u8], usize) -> bool) {
    let (mut random, cases) = (Task::seeded(0).random(name), cases * crate::effort());
    let file = |suffix: &str| Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}-{suffix}"));
    let (mut taken, mut failed) = (0, Vec::new());
    for number in 0..cases {
        let mut case = seeds[number % seeds.len()].clone();
        (0..[1, 1, 2, 5][random.random_range(0..4_usize)]).for_each(|_| mutate(&mut case, seeds, &mut random));
        // Beforehand, since running out of stack or memory leaves no chance to.
        std::fs::write(file("latest"), &case).unwrap();
        match catch_unwind(AssertUnwindSafe(|| read(&case, number))) {
            Ok(was_taken) => taken += usize::from(was_taken),
            Err(_) => {
                failed.push(file(&number.to_string()));
                std::fs::write(&failed[failed.len() - 1], &case).unwrap();
            }
        }
    }
    println!("{name}: {taken} of {cases} cases were taken");
    assert!(failed.is_empty(), "{} cases panicked: {:?}", failed.len(), &failed[..failed.len().min(10)]);
    assert!(0 < taken && taken < cases, "the cases should fall on both sides");
}

fn mutate(case: &mut Vec<u8>, seeds: &[Vec<u8>], random: &mut Random) {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let other = seeds.choose(random).unwrap();
    let (here, there) = (random.random_range(0..=case.len()), random.random_range(0..other.len()));
    let mut one_of = |list: &'static str, gap| Vec::from_iter(list.split(gap)).choose(random).unwrap().as_bytes();
    let (number, mark) = (one_of(NUMBERS, ' '), one_of(MARKS, '|'));
    let stretch = here..case.len().min(here + random.random_range(1..16_usize));
    let line = |text: &[u8], place| {
        let line = around(text, place, |byte| byte != b'\n');
        line.start..text.len().min(line.end + 1)
    };
    let (range, new): (Range<usize>, Vec<u8>) = match random.random_range(0..16) {
        0 => (here..case.len().min(here + 1), vec![random.random()]),
        1 => (here..case.len().min(here + 1), vec![[0, 1, 0x7f, 0xff][there % 4]]),
        2 | 3 => (here..here, mark.into()),
        4 => (stretch, Vec::new()),
        5 => (here..here, case[stretch].repeat(random.random_range(1..40))),
        6..=8 => (around(case, here, is_word), number.into()),
        9 | 10 => (around(case, here, is_word), other[around(other, there, is_word)].into()),
        11 => (line(case, here), Vec::new()),
        12 => (line(case, here).start..line(case, here).start, other[line(other, there)].into()),
        13 => (around(case, here, |byte| !b"[]{}".contains(&byte)), Vec::new()),
        14 => {
            let item = around(case, here, |byte| !b",\n[]{}".contains(&byte));
            (item.start.saturating_sub(1)..item.end, Vec::new())
        }
        _ => (here..case.len(), Vec::new()),
    };
    case.splice(range, new);
}

fn around(text: &[u8], place: usize, belongs: impl Fn(u8) -> bool) -> Range<usize> {
    let start = text[..place].iter().rposition(|&byte| !belongs(byte)).map_or(0, |before| before + 1);
    start..place + text[place..].iter().take_while(|&&byte| belongs(byte)).count()
}
