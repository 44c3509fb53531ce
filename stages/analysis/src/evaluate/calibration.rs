//! How one class's probabilities compare with what happened: slope, intercept and the reliability curve.

use foldwise_api::{Artifact, Table};

use crate::design::Design;
use crate::lists::with_floats;
use crate::metrics::Ranking;
use crate::newton::{Expansion, minimise};

const BINS: usize = 10;
/// Probabilities are kept this far from 0 and 1, whose logits are infinite.
const CLIP: f64 = 1e-6;
/// The logits that a first, rough fit takes as one. It leaves the exact fit a single pass over the rows.
const ROUGH_WIDTH: f64 = 1.0 / 128.0;

/// Rows with the same probability.
#[derive(Clone, Copy)]
struct Point {
    logit: f64,
    positives: u32,
    rows: u32,
}

#[derive(Clone, Copy, Default)]
struct Bin {
    rows: f64,
    positives: f64,
    expected: f64,
}

/// By fold.
#[derive(Default)]
pub struct Calibration {
    points: Vec<Vec<Point>>,
    rough_points: Vec<Point>,
    bins: Vec<[Bin; BINS]>,
}

impl Calibration {
    pub fn add_fold(&mut self, ranking: &Ranking) {
        let (mut bins, mut bin) = ([Bin::default(); BINS], BINS - 1);
        let mut points = Vec::with_capacity(ranking.steps.len());
        let mut edge = bin as f64 / BINS as f64;
        for step in &ranking.steps {
            while bin > 0 && step.probability <= edge {
                bin -= 1;
                edge = bin as f64 / BINS as f64;
            }
            let rows = step.positives + step.negatives;
            bins[bin].rows += f64::from(rows);
            bins[bin].positives += f64::from(step.positives);
            bins[bin].expected += f64::from(rows) * step.probability;
            let probability = step.probability.clamp(CLIP, 1.0 - CLIP);
            points.push(Point { logit: (probability / (1.0 - probability)).ln(), positives: step.positives, rows });
        }
        let mut rest = &points[..];
        while let Some(first) = rest.first() {
            let close;
            (close, rest) = rest.split_at(rest.iter().take_while(|it| first.logit - it.logit < ROUGH_WIDTH).count());
            self.rough_points.push(merge(close));
        }
        self.points.push(points);
        self.bins.push(bins);
    }

    pub fn tables(&self, design: &Design) -> Artifact {
        let measures = [self.fit(design, Measure::Slope), self.fit(design, Measure::Intercept)];
        let table = Table::new().with_text("measure", ["slope", "intercept"]);
        let measures = with_floats(table, ["estimate", "low", "high"], measures.map(|it| it.unwrap_or([f64::NAN; 3])));
        Artifact::new().with("calibration", measures).with("reliability", self.reliability(design))
    }

    fn reliability(&self, design: &Design) -> Table {
        let of_bin = |bin: u32| self.bins.iter().map(move |bins| bins[bin as usize]);
        let used: Vec<u32> = (0..BINS as u32).filter(|&bin| of_bin(bin).any(|it| it.rows > 0.0)).collect();
        let row = |&bin: &u32| {
            let rows: f64 = of_bin(bin).map(|it| it.rows).sum();
            let [observed, low, high] = design.share(of_bin(bin).map(|it| (it.positives, it.rows)));
            let predicted = of_bin(bin).map(|it| it.expected).sum::<f64>() / rows;
            [rows / design.repeats as f64, predicted, observed, low, high]
        };
        let table = Table::new().with("bin", used.clone());
        with_floats(table, ["rows", "predicted", "observed", "low", "high"], used.iter().map(row))
    }

    /// One logistic regression on the logits of all folds' rows, with an interval from how the folds pull at it.
    fn fit(&self, design: &Design, measure: Measure) -> Option<[f64; 3]> {
        let (start, slopes, place) = match measure {
            Measure::Slope => (vec![0.0, 0.0], f64::MIN..=f64::MAX, 0),
            Measure::Intercept => (vec![1.0, 0.0], 1.0..=1.0, 1),
        };
        let [positive, negative] = [true, false].map(|class| logit_range(self.points.iter(), class));
        let ((positive_low, positive_high), (negative_low, negative_high)) = (positive?, negative?);
        // Unless the classes overlap, a steeper slope always fits better.
        if measure == Measure::Slope && (positive_low >= negative_high || negative_low >= positive_high) {
            return None;
        }
        let rough = minimise(start, slopes.clone(), |line| expand([&self.rough_points], line));
        let line = minimise(rough, slopes, |line| expand(&self.points, line));

        let folds: Vec<Expansion> = self.points.iter().map(|points| expand([points], &line)).collect();
        let hessian: Vec<f64> = (0..4).map(|entry| folds.iter().map(|fold| fold.hessian[entry]).sum()).collect();
        let pull = |fold: Expansion| Expansion { hessian: hessian.clone(), ..fold }.step(place == 1)[place];
        let margin = design.margin(&folds.into_iter().map(pull).collect::<Vec<_>>());
        Some([line[place], line[place] - margin, line[place] + margin])
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Slope,
    /// With the slope held at 1.
    Intercept,
}

fn merge(points: &[Point]) -> Point {
    let rows: u32 = points.iter().map(|it| it.rows).sum();
    let logit = points.iter().map(|it| it.logit * f64::from(it.rows)).sum::<f64>() / f64::from(rows);
    Point { logit, positives: points.iter().map(|it| it.positives).sum(), rows }
}

/// The lowest and the highest logit of the positive or of the negative rows. Each fold's points descend.
fn logit_range<'a>(folds: impl Iterator<Item = &'a Vec<Point>>, positive: bool) -> Option<(f64, f64)> {
    let has_class = |point: &&Point| if positive { point.positives > 0 } else { point.positives < point.rows };
    let ends =
        |points: &Vec<Point>| Some((points.iter().rfind(has_class)?.logit, points.iter().find(has_class)?.logit));
    folds.filter_map(ends).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The logistic loss of a line, given as its slope and intercept.
fn expand<'a>(folds: impl IntoIterator<Item = &'a Vec<Point>>, line: &[f64]) -> Expansion {
    let (mut loss, mut gradient, mut hessian) = (0.0, [0.0; 2], [0.0; 4]);
    // Each factor is at most 2, so one logarithm serves a chunk's single rows.
    for chunk in folds.into_iter().flat_map(|points| points.chunks(512)) {
        let mut product = 1.0;
        for point in chunk {
            let (rows, positives) = (f64::from(point.rows), f64::from(point.positives));
            let fitted = line[0] * point.logit + line[1];
            let odds = (-fitted.abs()).exp();
            let larger = 1.0 / (1.0 + odds);
            let probability = if fitted > 0.0 { larger } else { odds * larger };
            loss += rows * fitted.max(0.0) - positives * fitted;
            if point.rows == 1 {
                product *= 1.0 + odds;
            } else {
                loss += rows * odds.ln_1p();
            }
            let (excess, weight) = (rows * probability - positives, rows * odds * larger * larger);
            gradient[0] += excess * point.logit;
            gradient[1] += excess;
            hessian[0] += weight * point.logit * point.logit;
            hessian[2] += weight * point.logit;
            hessian[3] += weight;
        }
        loss += f64::ln(product);
    }
    Expansion { loss, gradient: gradient.to_vec(), hessian: hessian.to_vec() }
}
