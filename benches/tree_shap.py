"""TreeSHAP beside shap's TreeExplainer: one thread's CPU seconds per explained row, on the first fold.

    cargo build --release -p foldwise-bench-fit
    python benches/tree_shap.py --models extra-trees,xgboost --tables hypothyroid,30000 --rows 30

It takes the options of models.py. Each side explains its own model, fitted with the same settings. Neither the fit nor
shap's conversion of the model is timed.
"""

import tempfile
import time
import warnings
from pathlib import Path

import models
import shap
from threadpoolctl import threadpool_limits


def main() -> None:
    parser = models.options(__doc__)
    parser.add_argument("--rows", type=int, default=30, help="how many test rows to explain")
    # shap has no TreeExplainer for AdaBoost.
    boosters = "gradient-boosting,hist-gradient-boosting,xgboost,lightgbm,catboost"
    parser.set_defaults(models=f"random-forest,extra-trees,{boosters}", tables="400,30000", folds=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)

    print("| Table | Model | Milliseconds a row, ours / shap | Speed |")
    print("|---" * 4 + "|")
    for table in arguments.tables.split(","):
        fold = models.folds_of(table, arguments)[0]
        rows = fold.test[: arguments.rows]
        with tempfile.TemporaryDirectory() as folder:
            models.write(Path(folder, "train"), fold.train, fold.train_labels)
            models.write(Path(folder, "test"), rows, fold.test_labels[: arguments.rows])
            for name in arguments.models.split(","):
                _, ours = models.run_ours(name, fold, arguments.seed, Path(folder), arguments, explain=True)
                original = models.configured(name, fold, arguments).fit(fold.train, fold.train_labels)
                explainer = shap.TreeExplainer(original)
                times: list[float] = []
                while sum(times) < models.LEAST_SECONDS:
                    start = time.process_time()
                    explainer.shap_values(rows, check_additivity=False)
                    times.append(time.process_time() - start)
                each = " / ".join(f"{1000 * seconds / len(rows):.3g}" for seconds in (ours, min(times)))
                print(f"| {table} | {name} | {each} | {min(times) / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
