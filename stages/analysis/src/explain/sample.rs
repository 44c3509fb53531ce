//! Samples of rows that keep the classes' proportions.

use foldwise_api::Random;
use rand::RngExt;
use rand::seq::SliceRandom;

/// At most `count` ascending places. Every row is equally likely, and each class is within one row of its share.
pub fn stratified(labels: &[u32], count: usize, random: &mut Random) -> Vec<u32> {
    let mut order: Vec<u32> = (0..labels.len() as u32).collect();
    if count >= order.len() {
        return order;
    }
    order.shuffle(random);
    order.sort_by_key(|&row| labels[row as usize]);
    let (rows, count) = (order.len() as u64, count as u64);
    let start = random.random_range(0..rows);
    let mut chosen: Vec<u32> = (0..count).map(|step| order[((start + step * rows) / count) as usize]).collect();
    chosen.sort_unstable();
    chosen
}

/// As [`stratified`], but a class that the draw missed takes a place from the commonest one.
pub fn with_every_class(labels: &[u32], count: usize, random: &mut Random) -> Vec<u32> {
    let mut chosen = stratified(labels, count, random);
    let mut counts = vec![0; labels.iter().max().map_or(0, |&last| last as usize + 1)];
    chosen.iter().for_each(|&row| counts[labels[row as usize] as usize] += 1);
    chosen.shuffle(random);
    let mut candidates: Vec<u32> =
        (0..labels.len() as u32).filter(|&row| counts[labels[row as usize] as usize] == 0).collect();
    candidates.shuffle(random);
    for row in candidates {
        let class = |row: u32| labels[row as usize] as usize;
        let Some(place) = chosen.iter_mut().max_by_key(|row| counts[class(**row)]) else { break };
        if counts[class(row)] == 0 && counts[class(*place)] > 1 {
            counts[class(*place)] -= 1;
            counts[class(row)] = 1;
            *place = row;
        }
    }
    chosen.sort_unstable();
    chosen
}
