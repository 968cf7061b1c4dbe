"""`derivs simulate` draws a data file from a model, given values and laws."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from derivs.cli.options import Noise, assignments
from derivs.files import refuse_to_overwrite, write_atomically


def simulate(
    model: Annotated[str, typer.Argument(help="A model file, or a bundled name such as qubits.")],
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A parameter's value. Repeat for each."),
    ] = None,
    laws: Annotated[
        list[str] | None,
        typer.Option(
            "--law",
            metavar="NAME=LAW",
            help="The law of a data column, or of a source with no declared density.",
        ),
    ] = None,
    noise: Noise = None,
    size: Annotated[
        list[str] | None, typer.Option(metavar="NAME=NUMBER", help="A size of the model's arrays.")
    ] = None,
    rows: Annotated[int, typer.Option("--rows", "-n", help="How many samples.")] = 1000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same data.")] = 0,
    sources: Annotated[bool, typer.Option("--sources", help="Write the sources too.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", help="A new .csv, .tsv, .npy or .npz file. Default: print CSV."
        ),
    ] = None,
) -> None:
    """Write seeded sample data.

    A law is a formula in parameters, other columns and draws from uniform(low, high),
    normal(mean, sd), laplace, logistic, gumbel, student, exponential, gamma, weibull, lognormal,
    beta, vonmises, bernoulli, binomial and poisson. The law "continuous" or "discrete" draws a
    column from the model's loglik. Rows outside the domain are drawn again.

    \b
    Example:
      derivs simulate qubits --set v=0.3 -n 10000 --out data.csv \\
        --law "r_1=uniform(0.15, 0.45)" --law "r_2=uniform(0.55, 0.9)" \\
        --law "Delta_I=1.8*beta(2, 6) - 0.7"
    """
    from derivs.data.tables import encode_table
    from derivs.estimate.simulation import datasets

    if out is not None:
        refuse_to_overwrite(out)
    given = assignments(values, "--set"), assignments(laws, "--law")
    table = assignments(noise, "--noise") or None
    columns = datasets.simulate(
        model,
        rows,
        *given,
        seed=seed,
        sources=sources,
        noise=table,
        sizes=assignments(size, "--size"),
    )
    if out is None:
        sys.stdout.buffer.write(encode_table(columns, ".csv"))
    else:
        write_atomically(out, encode_table(columns, out.suffix))
        typer.echo(f"Wrote {rows:,} rows of {', '.join(columns)} to {out}.", err=True)
