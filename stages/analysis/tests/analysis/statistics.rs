use foldwise_analysis::paired::Spread;
use foldwise_analysis::statistics::{
    Area, Groups, Hits, MeanRanks, Scored, holm, hosmer_lemeshow, mcnemar, range_quantile, sort_by_probability,
    wilcoxon, wilson,
};
use foldwise_api::Task;
use rand::RngExt;

use crate::studies::{FIXTURE, is_close, read};

#[track_caller]
fn assert_close(found: f64, wanted: f64) {
    assert!(is_close(found, wanted), "{found} is not {wanted}");
}

fn alone(rows: usize) -> Groups {
    Groups::new(&(0..rows as u32).collect::<Vec<_>>())
}

/// One repeat, from each row's probability and class.
fn sorted(rows: impl IntoIterator<Item = (f64, bool)>, groups: &Groups) -> [Vec<Scored>; 1] {
    let scored = |((probability, is_positive), &group)| Scored { probability, group, is_positive };
    let mut rows: Vec<Scored> = rows.into_iter().zip(&groups.of_row).map(scored).collect();
    sort_by_probability(&mut rows);
    [rows]
}

#[test]
fn wilcoxon_matches_scipy_with_ties_and_zeros() {
    for (differences, statistic, p) in read::<Vec<(Vec<f64>, f64, f64)>>(&FIXTURE["wilcoxon"]) {
        let test = wilcoxon(&differences);
        assert_eq!(test.statistic, statistic);
        assert_close(test.p, p);
    }
    let test = wilcoxon(&[1.0, 1.0, -1.0, 2.0, 2.0, 0.0, 3.0, -2.0, 4.0, 4.0]);
    assert_eq!((test.p, test.pairs, test.correlation), (0.08203125, 9, (38.0 - 7.0) / 45.0));
}

#[test]
fn rounding_hides_no_tie_and_no_zero() {
    let test = wilcoxon(&[0.95 - 0.94, 0.92 - 0.93, 0.94 - 0.93, 0.83 - 0.84, 0.1 + 0.2 - 0.3]);
    assert_eq!((test.statistic, test.p, test.pairs), (5.0, 1.0, 4));
    assert_eq!(Spread::of(&[0.95 - 0.94, 0.94 - 0.93, 0.84 - 0.83]).test(0.5), None);
}

#[test]
fn distributions_match_scipy_and_statsmodels() {
    for (alpha, count, range) in read::<Vec<(f64, usize, f64)>>(&FIXTURE["range"]) {
        assert_close(range_quantile(alpha, count), range);
    }
    for (part, rows, low, high) in read::<Vec<(f64, f64, f64, f64)>>(&FIXTURE["wilson"]) {
        assert_close(wilson(part / rows, rows).0, low);
        assert_close(wilson(part / rows, rows).1, high);
    }
    for (count, quantile) in read::<Vec<(usize, f64)>>(&FIXTURE["t"]) {
        assert_close(Spread { count, mean: 0.0, sd: (count as f64).sqrt() }.test(0.0).unwrap().high, quantile);
    }
}

#[test]
fn holm_leaves_undefined_tests_out_of_the_family() {
    let adjusted = holm(&[0.04, f64::NAN, 0.01, 0.6, 0.04, 0.7]);
    assert!(adjusted[1].is_nan());
    assert_eq!([0, 2, 3, 4, 5].map(|test| adjusted[test]), [0.16, 0.05, 1.0, 0.16, 1.0]);
}

#[test]
fn friedman_finds_nothing_when_everything_ties() {
    let ranks = MeanRanks::new(&vec![vec![0.9; 3]; 5], 5);
    assert_eq!((ranks.friedman(), ranks.nemenyi(0, 1)), ((0.0, 1.0), (0.0, 1.0)));
}

#[test]
fn mcnemar_matches_statsmodels_at_any_size() {
    for (wins, losses, p) in read::<Vec<(u32, u32, f64)>>(&FIXTURE["mcnemar"]) {
        let groups = alone((wins + losses) as usize);
        let hits = |first| Hits::new((0..wins + losses).map(|row| (row, (row < wins) == first)), 1, &groups);
        assert_close(mcnemar(&hits(true), &hits(false), &groups).p, p);
    }
}

#[test]
fn mcnemar_swaps_whole_groups() {
    let mut random = Task::seeded(1).random("rows");
    let groups = Groups::new(&(0..60).map(|_| random.random_range(0..12)).collect::<Vec<_>>());
    let right = [0.8, 0.55].map(|chance| (0..60).map(|_| random.random_bool(chance)).collect::<Vec<_>>());
    let lead = |swapped: u32| -> i32 {
        let sign = |row: usize| 1 - 2 * (swapped >> groups.of_row[row] & 1) as i32;
        (0..60).map(|row| sign(row) * (i32::from(right[0][row]) - i32::from(right[1][row]))).sum()
    };
    let as_extreme = (0..1 << 12).filter(|&swapped| lead(swapped).abs() >= lead(0).abs()).count();
    let [first, second] = right.clone().map(|right| Hits::new((0..).zip(right), 1, &groups));
    assert_close(mcnemar(&first, &second, &groups).p, as_extreme as f64 / 4096.0);
}

#[test]
fn delongs_grouped_error_is_that_of_a_bootstrap_of_groups() {
    let mut random = Task::seeded(2).random("rows");
    let groups = Groups::new(&(0..600).map(|row| row / 4).collect::<Vec<_>>());
    let mut patient = |_| {
        let (risk, offsets) = (random.random::<f64>(), [random.random::<f64>(), random.random::<f64>()]);
        [(); 4].map(|()| (offsets.map(|it| (risk + it + 0.2 * random.random::<f64>()) / 2.2), random.random_bool(risk)))
    };
    let patients: Vec<[([f64; 2], bool); 4]> = (0..150).map(&mut patient).collect();
    let compare = |patients: &[[([f64; 2], bool); 4]], groups: &Groups| {
        let rows = |model: usize| patients.iter().flatten().map(move |(scores, class)| (scores[model], *class));
        let [first, second] = [0, 1].map(|model| Area::new(&sorted(rows(model), groups), groups).unwrap());
        first.minus(&second).unwrap()
    };
    let resampled = |_| {
        let drawn: Vec<_> = (0..150).map(|_| patients[random.random_range(0..150)]).collect();
        compare(&drawn, &groups).estimate
    };
    let bootstrap = Spread::of(&(0..2000).map(resampled).collect::<Vec<_>>()).sd;
    let [grouped, ungrouped] =
        [&groups, &alone(600)].map(|it| compare(&patients, it)).map(|it| it.estimate / it.statistic);
    // The bootstrap's own error is 1.6%.
    assert!((grouped / bootstrap - 1.0).abs() < 0.05, "{grouped} is not {bootstrap}");
    assert!(ungrouped < 0.9 * bootstrap, "{ungrouped} would have done");
}

#[test]
fn delong_keeps_its_width_on_many_rows_and_its_area_within_one() {
    let (rows, groups) = (200_000, alone(200_000));
    let area = |probability: &dyn Fn(u32) -> f64| {
        Area::new(&sorted((0..rows).map(|row| (probability(row), row % 2 == 1)), &groups), &groups).unwrap()
    };
    let (chance, constant) = (area(&|row| f64::from(row) / f64::from(rows)), area(&|_| 0.5));
    let test = chance.minus(&constant).unwrap();
    // Placements are uniform in both classes.
    assert!((test.estimate / test.statistic / (2.0 / 12.0 / 100_000.0_f64).sqrt() - 1.0).abs() < 1e-4);
    let perfect = area(&|row| f64::from(row % 2));
    assert_eq!((perfect.value, perfect.minus(&constant)), (1.0, None));
    assert_eq!(perfect.minus(&perfect).unwrap().p, 1.0);
}

#[test]
fn hosmer_lemeshow_keeps_ties_together_and_counts_the_bins_it_used() {
    let groups = alone(100);
    let rows = (0..100).map(|row| match row {
        ..20 => (0.0, false),
        20..70 => (0.2, row < 35),
        _ => (0.5, row < 82),
    });
    let test = hosmer_lemeshow(&sorted(rows, &groups), &groups, 10);
    let statistic = 5.0 * 5.0 / 8.0 + 3.0 * 3.0 / 7.5;
    assert_eq!(test.bins, 2);
    assert_close(test.statistic, statistic);
    assert_close(test.p, f64::exp(-statistic / 2.0));
}

#[test]
fn hosmer_lemeshow_rejects_true_probabilities_at_its_level() {
    let mut random = Task::seeded(3).random("rows");
    for visits in [1, 3] {
        let groups = Groups::new(&(0..500 * visits).map(|row| row / visits).collect::<Vec<_>>());
        let mut patient = |_| {
            let probability = random.random_range(0.05..0.95);
            vec![(probability, random.random_bool(probability)); visits as usize]
        };
        let tests = (0..1000).map(|_| hosmer_lemeshow(&sorted((0..500).flat_map(&mut patient), &groups), &groups, 10));
        let rejections = tests.filter(|test| test.p < 0.05).count();
        assert!((30..=70).contains(&rejections), "{rejections} of 1000 with {visits} visits");
    }
}
