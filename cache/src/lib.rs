//! The content-addressed Parquet store of foldwise.
