mod evaluate;
mod explain;
mod external;
mod significance;
mod statistics;
mod studies;
mod temperature;
