#!/bin/sh
# Stores a tiny study with a foldwise binary, as the fixture of a new format version: make.sh BINARY FOLDER
set -eu
foldwise=$(realpath "$1")
mkdir "$2"
fixture=$(realpath "$2")
# The cache records the study's path, so the path is a neutral one.
mkdir /tmp/study
cd /tmp/study
printf 'size,class\n1.5,a\n2.5,a\n2.1,a\n3.6,a\n3.2,b\n4.4,b\n5.1,b\n4.8,b\n' > table.csv
cat > study.yaml <<'YAML'
stages:
  data: { kind: load, path: table.csv, target: class }
  folds: { kind: split, from: data, folds: 2 }
  bayes: { kind: gaussian-nb, from: folds }
YAML
"$foldwise" run study.yaml --name kept
for shown in data:rows folds:assignment bayes:predictions; do
    "$foldwise" show study.yaml "${shown%:*}" --table "${shown#*:}" --format csv > "${shown#*:}.csv"
done
mkdir "$fixture/cache"
cp -r .foldwise/objects .foldwise/records .foldwise/runs "$fixture/cache"
cp ./*.csv study.yaml study.lock "$fixture"
rm -r /tmp/study
