//! Tomek links: pairs of rows of different classes that are each other's nearest neighbour.
//!
//! Searching all rows for the neighbour of each is most of the cost of resampling, and nearly all of it can be spared.
//! Every link has an end outside the majority class, so only those rows are asked. And a synthetic row that is nearer
//! to a parent than half way to that parent's nearest stranger has that parent nearer than any stranger.

use foldwise_api::Matrix;
use foldwise_neighbours::{Index, squared_distance, take};

use super::recipe::Recipe;
use super::space::Space;

/// Both ends of every link among the rows that `recipe` makes, none of which it has removed.
pub fn linked(space: &Space, labels: &[u32], majority: usize, recipe: &Recipe) -> Vec<u32> {
    let all: Vec<u32> = (0..labels.len() as u32).collect();
    let points = space.points(&all, 1.0);
    let real = recipe.real.len();
    let clearances = clearances(&points, labels, recipe);
    let is_sheltered = |row: usize| {
        let parents = [recipe.bases[row - real], recipe.neighbours[row - real]].map(|parent| parent as usize);
        // A hair over 4, for the rounding of three distances.
        parents.iter().any(|&it| 4.000001 * squared_distance(points.row(row), points.row(it)) < clearances[it])
    };
    let mut asked = all;
    asked.retain(|&row| {
        labels[row as usize] != majority as u32 && ((row as usize) < real || !is_sheltered(row as usize))
    });

    let index = Index::new(&points);
    let nearest = |rows: &[u32]| index.nearest_others(&points, rows, 1).values.into_iter().map(|it| it.row);
    let (ends, strangers): (Vec<u32>, Vec<u32>) =
        asked.iter().copied().zip(nearest(&asked)).filter(|&(a, b)| labels[a as usize] != labels[b as usize]).unzip();
    let mutual = ends.into_iter().zip(&strangers).zip(nearest(&strangers)).filter(|((end, _), back)| end == back);
    let mut linked: Vec<u32> = mutual.flat_map(|((end, &stranger), _)| [end, stranger]).collect();
    linked.sort_unstable();
    linked.dedup();
    linked
}

/// For each real row, a squared distance within which it has no row of another class.
fn clearances(points: &Matrix<f64>, labels: &[u32], recipe: &Recipe) -> Vec<f64> {
    let real = recipe.real.len();
    let mut clearances = vec![0.0; real];
    for synthetic in labels[real..].chunk_by(|a, b| a == b) {
        let (mut own, strangers): (Vec<u32>, Vec<u32>) =
            (0..labels.len() as u32).partition(|&row| labels[row as usize] == synthetic[0]);
        own.retain(|&row| (row as usize) < real);
        // The search must spare more searches than it costs.
        if own.len() < synthetic.len() {
            let found = Index::new(&take(points, &strangers)).nearest(&take(points, &own), 1);
            own.iter().zip(found.values).for_each(|(&row, it)| clearances[row as usize] = it.squared_distance);
        }
    }
    clearances
}
