#!/bin/sh
# Exports a tiny model with a foldwise binary, into the fixture of a new format version: make-model.sh BINARY FOLDER
set -eu
foldwise=$(realpath "$1")
fixture=$(realpath "$2")
study=$(mktemp -d)
cd "$study"
awk 'BEGIN {
    print "patient_id,size,site,class"
    for (row = 0; row < 60; row++) {
        size = row % 13 == 4 ? "?" : (row * 37 % 41) / 10 + (row % 3 == 0) * 2
        print "P" row "," size "," (row % 4 ? "north" : "south") "," (row % 3 ? "a" : "b")
    }
}' > table.csv
cat > study.yaml <<'YAML'
stages:
  data: { kind: load, path: table.csv, target: class, missing_indicators: size }
  folds: { kind: split, from: data, folds: 2 }
  filled: { kind: impute, from: folds }
  encoded: { kind: encode, from: filled }
  scaled: { kind: scale, from: encoded }
  linear: { kind: logistic-regression, from: scaled }
  trees: { kind: xgboost, from: encoded, trees: 10, max_depth: 2 }
  network: { kind: mlp, from: scaled, hidden: [4], epochs: 30, batch_size: 8, learning_rate: 0.01 }
  both: { kind: ensemble, from: [linear, trees, network] }
  calibrated: { kind: temperature-scale, from: both, held_out: inner }
  decided: { kind: threshold, from: calibrated, sensitivity: 0.8 }
YAML
"$foldwise" export study.yaml decided --output "$fixture/model.foldwise"
printf 'site,size,patient_id\nnorth,0.4,N1\nsouth,3.1,N2\neast,5.5,N3\nnorth,?,N4\n' > "$fixture/new.csv"
"$foldwise" predict "$fixture/model.foldwise" "$fixture/new.csv" > "$fixture/scores.csv"
rm -r "$study"
