use foldwise_api::Indicator;

use super::*;

fn cycling(name: &str, levels: u32, rows: u32) -> Feature {
    Feature::categorical(
        name,
        (0..levels).map(|it| it.to_string()).collect(),
        (0..rows).map(|it| it % levels).collect(),
    )
}

#[test]
fn coefficients_match_the_lime_package() {
    let model = Formula::new(|row| {
        let &[a, b, c, x] = row else { unreachable!() };
        0.1 + 0.4 * f64::from(a == 0.0 && b == 1.0) + 0.4 * f64::from(x > 49.5 && c == 2.0 && a != 1.0)
    });
    let x = Feature::numeric("x", (0..600).map(|row| f64::from(row % 100)).collect());
    let table = Frame { features: vec![cycling("a", 2, 600), cycling("b", 3, 600), cycling("c", 5, 600), x] };
    for line in include_str!("../../fixtures/lime_coefficients.txt").lines() {
        let numbers: Vec<f64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        let case = Case::new(model.clone(), table.clone(), table.take(&[numbers[0] as u32]));
        let artifact = case.explain(&Explain { lime_samples: 200_000, ..only(Method::Lime) }, 0).unwrap();
        let outputs = artifact.table("outputs").unwrap();
        let found = [for_yes(artifact.table("values").unwrap(), "value"), for_yes(outputs, "baseline")].concat();
        // Both sides are samples, with standard errors near 0.001.
        assert!(largest_gap(&found, &numbers[1..6]) < 0.004, "{found:?} for {line}");
        assert!(largest_gap(&for_yes(outputs, "fit"), &numbers[6..]) < 0.01);
    }
}

struct OneHot;

impl Transform for OneHot {
    fn apply(&self, frame: &Frame) -> Result<Frame> {
        let mut frame = frame.clone();
        for feature in &mut frame.features {
            let Values::Categorical { levels, codes } = &feature.values else { continue };
            let indicator = |(code, level): (u32, &String)| Indicator {
                level: level.clone(),
                values: Arc::new(codes.iter().map(|&it| f64::from(it == code)).collect()),
            };
            feature.values = Values::Encoded((0..).zip(levels.iter()).map(indicator).collect());
        }
        Ok(frame)
    }
}

#[test]
fn no_method_splits_a_columns_indicators() {
    let model = Formula::new(|row| 0.2 + 0.5 * row[1] + 0.1 * row[3]);
    let table = Frame { features: vec![cycling("site", 3, 60), cycling("sex", 2, 60)] };
    let case = Case::new(model.clone(), table.clone(), table).through(OneHot);
    let artifact = case.explain(&Explain::default(), 0).unwrap();
    assert_eq!(artifact.table("values").unwrap().text("feature").unwrap().distinct(), ["site", "sex"]);
    let is_one_level = |values: &[f64]| values.iter().sum::<f64>() == 1.0 && values.contains(&1.0);
    assert!(model.seen.lock().unwrap().iter().all(|row| is_one_level(&row[..3]) && is_one_level(&row[3..])));
}

#[test]
fn sparse_constant_and_missing_columns_are_explained() {
    let column = |name: &str, value: fn(u32) -> f64| Feature::numeric(name, (0..200).map(value).collect());
    let features = vec![
        column("sparse", |row| if row % 20 == 0 { f64::from(row + 1) } else { 0.0 }),
        column("gaps", |row| if row % 4 == 0 { f64::NAN } else { row.into() }),
        column("constant", |_| 7.0),
        column("empty", |_| f64::NAN),
    ];
    let table = Frame { features };
    let model = Formula::new(|row| 0.1 + 0.5 * f64::from(row[0] > 0.0) + 0.2 * f64::from(row[1].is_nan()));
    let artifact = Case::new(model, table.clone(), table.take(&[20])).explain(&only(Method::Lime), 0).unwrap();
    let found = for_yes(artifact.table("values").unwrap(), "value");
    assert!(largest_gap(&found, &[0.5, 0.2, 0.0, 0.0]) < 0.005, "{found:?}");
}

#[test]
fn a_flag_that_almost_no_row_has_is_not_important() {
    let flag =
        |name: &str, every: u32| Feature::numeric(name, (0..1000).map(|it| f64::from(it % every == 0)).collect());
    let table = Frame { features: vec![flag("rare", 100), flag("common", 5)] };
    let model = Formula::new(|row| 0.6 * row[0] + 0.3 * row[1]);
    let artifact = Case::new(model, table.clone(), table.take(&[1])).explain(&only(Method::Lime), 0).unwrap();
    assert!(largest_gap(&for_yes(artifact.table("values").unwrap(), "value"), &[-0.6, -0.3]) < 0.03);
    let importance = artifact.table("folds").unwrap().floats("value").unwrap();
    assert!(importance[1] > 5.0 * importance[0], "{importance:?}");
}
