"""Sixteen fields of 256^3 doubles from a simulation of decaying turbulence, made on a GPU."""

import torch
from torch import Tensor

POINTS = 256
VISCOSITY = 8e-4
TIME_STEP = 0.008
SAVED_STEPS = (280, 320, 360, 400)
SPACE = (1, 2, 3)


def simulate() -> dict[str, Tensor]:
    """Returns three velocity components and an energy at four times (pseudo-spectral method)."""
    torch.manual_seed(1)
    numbers = torch.fft.fftfreq(POINTS, 1 / POINTS, device="cuda", dtype=torch.float64)
    halves = numbers[: POINTS // 2 + 1].abs()
    waves = torch.stack(torch.meshgrid(numbers, numbers, halves, indexing="ij"))
    squares = waves.square().sum(0)
    # Products of shorter waves would alias.
    is_resolved = squares < (POINTS / 3) ** 2

    def in_space(spectrum: Tensor) -> Tensor:
        field: Tensor = torch.fft.irfftn(spectrum, s=(POINTS,) * 3, dim=SPACE)
        return field

    def solenoidal(field: Tensor) -> Tensor:
        spectrum: Tensor = torch.fft.rfftn(field, dim=SPACE)
        return spectrum - waves * ((waves * spectrum).sum(0) / squares.clamp(min=1))

    def rate_of_change(spectrum: Tensor) -> Tensor:
        vorticity = in_space(torch.linalg.cross(1j * waves, spectrum, dim=0))
        advection = solenoidal(torch.linalg.cross(in_space(spectrum), vorticity, dim=0))
        return advection * is_resolved - VISCOSITY * squares * spectrum

    noise = torch.randn(3, POINTS, POINTS, POINTS, device="cuda", dtype=torch.float64)
    state = solenoidal(noise) * torch.exp(-squares / 16)
    state *= 0.4 / in_space(state).std()
    fields = {}
    for step in range(1, SAVED_STEPS[-1] + 1):
        trial = state
        for stage in (3, 2, 1):
            trial = state + TIME_STEP / stage * rate_of_change(trial)
        state = trial
        if step in SAVED_STEPS:
            velocity = in_space(state)
            for name, field in zip("uvwe", [*velocity, 1 + velocity.square().sum(0) / 2]):
                fields[f"{name}{step}"] = field.clone()
    return fields


def with_10_bits(field: Tensor) -> Tensor:
    """Converts to float32 with 10 bits of mantissa, rounding to nearest with ties to even."""
    bits = field.float().view(torch.int32)
    return (bits + 0xFFF + (bits >> 13 & 1) & -0x2000).view(torch.float32)
