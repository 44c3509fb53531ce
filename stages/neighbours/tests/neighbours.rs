//! The index gives what sorting all distances gives.

use foldwise_api::{Matrix, Random, Task};
use foldwise_neighbours::{Index, Neighbour, squared_distance};
use rand::RngExt;

type Draw = fn(&mut Random) -> f64;

fn matrix(rows: usize, columns: usize, draw: Draw, purpose: &str) -> Matrix<f64> {
    let mut random = Task::seeded(1).random(purpose);
    Matrix { rows, columns, values: (0..rows * columns).map(|_| draw(&mut random)).collect() }
}

fn sorted(rows: &Matrix<f64>, query: &[f64]) -> Vec<Neighbour> {
    let neighbour = |row| Neighbour { row: row as u32, squared_distance: squared_distance(rows.row(row), query) };
    let mut all: Vec<_> = (0..rows.rows).map(neighbour).collect();
    all.sort_by(|a, b| a.squared_distance.total_cmp(&b.squared_distance));
    all
}

#[test]
fn neighbours_match_brute_force_whatever_the_shape_and_scale() {
    let draws: [Draw; 6] = [
        |random| random.random(),
        |random| f64::from(random.random_range(0..3)),
        |random| 1e9 + random.random::<f64>() * 1e-3,
        // Clusters that single precision cannot see into.
        |random| f64::from(random.random_range(0..2)) * 1e6 + random.random::<f64>() * 1e-4,
        |random| 10f64.powi(random.random_range(-150..150)),
        |random| if random.random() { f64::MAX } else { -f64::MAX },
    ];
    for (kind, draw) in draws.into_iter().enumerate() {
        for (count, columns) in [(0, 2), (1, 1), (64, 3), (65, 1), (700, 2), (900, 37)] {
            let (rows, queries) = (matrix(count, columns, draw, "rows"), matrix(70, columns, draw, "queries"));
            let index = Index::new(&rows);
            for k in [0, 1, 5, 100] {
                let found = index.nearest(&queries, k);
                for query in 0..queries.rows {
                    let expected = &sorted(&rows, queries.row(query))[..k.min(count)];
                    assert_eq!(found.row(query), expected, "draw {kind}, {count} by {columns}, k = {k}");
                }
            }
        }
    }
}

#[test]
fn a_query_far_outside_the_rows_still_gets_its_neighbours() {
    let rows = matrix(300, 2, |random| random.random(), "rows");
    let queries = Matrix { rows: 2, columns: 2, values: vec![1e60, 0.5, -1e9, 1e9] };
    let found = Index::new(&rows).nearest(&queries, 3);
    for query in 0..2 {
        assert_eq!(found.row(query), &sorted(&rows, queries.row(query))[..3]);
    }
}

#[test]
fn a_row_is_not_its_own_neighbour_but_its_copies_are() {
    let rows = Matrix { rows: 5, columns: 1, values: vec![1.0, 1.0, 1.0, 1.0, 3.0] };
    let found = Index::new(&rows).nearest_others(&rows, &[0, 3, 4], 2);
    assert_eq!(found.values.iter().map(|it| it.row).collect::<Vec<_>>(), [1, 2, 0, 1, 0, 1]);
}
