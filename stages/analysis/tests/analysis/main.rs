mod evaluate;
mod explain;
mod significance;
mod statistics;
mod studies;
mod temperature;
