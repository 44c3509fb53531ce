# The Garvan Institute's archive of 1984 to 1987 (Quinlan, doi:10.24432/C5D010), in three classes.
stages:
  data:
    kind: load
    path: ../data/thyroid0387.data
    url:
      - https://archive.ics.uci.edu/ml/machine-learning-databases/thyroid-disease/thyroid0387.data
      - https://raw.githubusercontent.com/halliekinsey/AAI501_Final/HEAD/thyroid%2Bdisease/thyroid0387.data
    sha256: 4a20d104d4607afd7b1a477af5aa4381a2027f36cc7027f44bc2bd5a50c6724d
    columns: [age, sex, on thyroxine, query on thyroxine, on antithyroid medication, sick, pregnant, thyroid surgery,
              I131 treatment, query hypothyroid, query hyperthyroid, lithium, goitre, tumor, hypopituitary, psych,
              TSH measured, TSH, T3 measured, T3, TT4 measured, TT4, T4U measured, T4U, FTI measured, FTI,
              TBG measured, TBG, referral source, diagnosis]
    target: diagnosis
    classes: { normal: "-.*", hypothyroid: ".*[E-H].*", hyperthyroid: ".*[A-D].*" }
    ranges: { age: { max: 120 } }
