"""What a user would write in place of a job on a file, with the usual libraries.

Each is told the columns and the model, and writes no file. It imports only what it needs itself,
since start-up counts.
"""

import json
import sys
import warnings

import numpy as np


def with_lmfit(frequency, response):
    """The same cubic term, with the measured amplitude in it, and the usual first guesses."""
    import lmfit

    def model(f, f0, q, bend, a, b, c, d):
        power = abs(response - complex(c, d)) ** 2
        return complex(a, b) / (1 + 1j * (2 * q * (f / f0 - 1) - bend * power)) + complex(c, d)

    top = abs(response).argmax()
    wide = frequency[abs(response) > abs(response[top]) / 2**0.5]
    start = {"f0": frequency[top], "q": frequency[top] / np.ptp(wide), "bend": 0.01}
    start |= {"a": response[top].real, "b": response[top].imag, "c": 0.01, "d": 0.01}
    return lmfit.Model(model).fit(response, f=frequency, **start).best_values["q"]


def with_hilbert(time, signal):
    """The decay rate: a line through the log envelope, in a window that is given to it."""
    from scipy.signal import hilbert

    window = slice(len(time) // 8, len(time) // 3)
    return -np.polyfit(time[window], np.log(abs(hilbert(signal)[window])), 1)[0]


def fit_sweep(file):
    import pandas as pd

    frequency, x, y = pd.read_csv(file).to_numpy().T
    return with_lmfit(frequency, x + 1j * y)


def fit_ringdown(file):
    with np.load(file) as arrays:
        return with_hilbert(*arrays.values())


def fit_tensile(file):
    import pandas as pd
    from sklearn.linear_model import RANSACRegressor

    found = []
    for _, curve in pd.read_csv(file).groupby("specimen"):
        strain, stress = curve.iloc[:, 1:].to_numpy().T
        low = stress < stress.max() / 2
        line = RANSACRegressor(random_state=0).fit(strain[low, None], stress[low])
        yielded = stress < line.predict(strain[:, None] - 0.2)
        found.append((line.estimator_.coef_[0], strain[yielded.argmax()]))
    return found


def _gaussian_processes(x, y):
    """One for each response, on logarithms, with its error in five folds."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

    warnings.filterwarnings("ignore", module="sklearn")
    kernel = 1.0 * kernels.RBF(np.ones(x.shape[1])) + kernels.WhiteKernel(1e-3, (1e-9, 1))
    models = []
    for column in np.log(y.T):
        process = GaussianProcessRegressor(kernel, normalize_y=True)
        model = make_pipeline(FunctionTransformer(np.log), MinMaxScaler(), process)
        cross_val_score(model, x, column, scoring="neg_mean_absolute_error")
        models.append(model.fit(x, column))
    return lambda points: np.exp(np.column_stack([model.predict(points) for model in models]))


def optimize_design(file, maximize, **_):
    import pandas as pd
    from scipy.optimize import differential_evolution

    table = pd.read_csv(file)
    x, y = table.filter(like="x").to_numpy(), table.filter(like="y")
    rises, y = y.columns.isin(maximize.split(",")), y.to_numpy()
    predict = _gaussian_processes(x, y)

    def badness(points):
        share = (predict(np.atleast_2d(points.T)) - y.min(axis=0)) / np.ptp(y, axis=0)
        return -np.where(rises, share, 1 - share).clip(0, 1).prod(axis=1)

    bounds = np.c_[x.min(axis=0), x.max(axis=0)]
    return differential_evolution(badness, bounds, seed=0, vectorized=True, updating="deferred").x


def process_window(file, inputs, spec):
    """The paper's Monte Carlo of 400,000 parts, and Shapley values."""
    import pandas as pd
    import shap

    table, rng = pd.read_csv(file), np.random.default_rng(0)
    limits = dict(entry.split("=") for entry in spec.split(","))
    low, high = np.array([text.split("..") for text in limits.values()], float).T
    x = table[inputs.split(",")].to_numpy()
    predict, yields = _gaussian_processes(x, table[list(limits)].to_numpy()), []
    for varied in np.eye(x.shape[1], dtype=bool):
        for factor in np.linspace(0, 2, 100):
            spread = x.std(axis=0) * np.where(varied, factor, 1)
            y = predict(rng.normal(x.mean(axis=0), spread, (1000, x.shape[1])))
            yields.append(((low <= y) & (y <= high)).all(axis=1).mean())
    return yields, shap.ExactExplainer(predict, x[:32])(x[:32], silent=True).values


SCRIPTS = {
    "fit-sweep": ("pandas, lmfit", fit_sweep),
    "fit-ringdown": ("SciPy", fit_ringdown),
    "fit-tensile": ("scikit-learn", fit_tensile),
    "optimize-design": ("scikit-learn", optimize_design),
    "process-window": ("scikit-learn, shap", process_window),
}
# By default labctl also trains the papers' networks. With these settings it does as the script
# does.
ALIKE = {name: {"model": "gaussian-process"} for name in ("optimize-design", "process-window")}

if __name__ == "__main__":
    SCRIPTS[sys.argv[1]][1](**json.loads(sys.argv[2]))
