"""A sinusoid's frequency and phase leave their bounds below a threshold signal-to-noise ratio."""

import jax.numpy as jnp
import numpy as np

import jaxest as je

N, PADDED = 32, 256


def signal(p, t):
    return jnp.exp(1j * (p["frequency"] * t + p["phase"]))


def loglik(p, obs):
    residual = obs["y"] - signal(p, obs["t"])
    return -(residual.real**2 + residual.imag**2) / p["noise"] - jnp.log(np.pi * p["noise"])


def simulate(key, p, design):
    real, imaginary = jnp.sqrt(p["noise"] / 2) * je.random.normal(key, (2, design.n))
    return {"y": signal(p, design["t"]) + real + 1j * imaginary}


def fft_peak(data):
    spectrum = jnp.fft.fft(data["y"], PADDED)
    peak = jnp.argmax(jnp.abs(spectrum))
    return {"frequency": 2 * np.pi * peak / PADDED, "phase": jnp.angle(spectrum[peak])}


params = {"frequency": je.periodic(0.0), "phase": je.periodic(0.0), "noise": je.positive(1.0)}
model = je.Model(loglik, params, simulate=simulate, start=fft_peak)

decibels = np.arange(-9, 10, 3)
truths = [{"frequency": 1.0, "phase": 0.5, "noise": 10 ** (-snr / 10)} for snr in decibels]
study = je.study(model, truths, design={"t": np.arange(N)}, known=["noise"], replicates=5000)

table = study.table()
table["snr in dB"], table["mse / bound"] = decibels[table["truth"]], table["mse"] / table["crb"]
print("MSE over the Cramér-Rao bound")
print(table.pivot(index="snr in dB", columns="target", values="mse / bound").round(2))
