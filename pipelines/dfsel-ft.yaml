# DFSel-FT on thyroid0387. The included file has the method with the paper's settings, as `dfsel-ft`, and its
# explanations, as `why`. dfsel-ft-study.yaml adds the paper's baselines and ablations.
name: dfsel-ft
seed: 42
include: parts/dfsel-ft.yaml
stages:
  # Min-max scaling squeezes TSH (0.005 to 530) until its clinical threshold is nearly invisible, and a temperature
  # alone cannot undo the shift in class priors that SMOTE causes.
  dfsel-ft-quantile: { like: dfsel-ft, with: { scaled.method: quantile, dfsel-ft.bias: true } }
  logistic: { kind: logistic-regression, from: balanced }

  scores: { kind: evaluate, from: [dfsel-ft, dfsel-ft-quantile, logistic] }
  tests: { kind: significance-test, from: scores, reference: dfsel-ft }
  report: { kind: report, from: [scores, why, tests] }
