"""`tpustack shapes`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from tpustack.cli.options import Json
from tpustack.cli.printing import print_json, print_table

if TYPE_CHECKING:
    from tpustack.spec.shapes import Shape


def shapes(
    name: Annotated[str | None, typer.Argument(help="A slice (v6e-16, v5p-4x4x8) or a generation (v6e).")] = None,
    every: Annotated[bool, typer.Option("--all", help="List every topology, and not only the common sizes.")] = False,
    json: Json = False,
) -> None:
    """Show the TPU catalog."""
    from tpustack.spec.generations import GENERATIONS
    from tpustack.spec.shapes import all_shapes, common_shapes, find_generation, parse_shape

    is_one_shape = name is not None and not name.strip().isalnum()
    if name and is_one_shape:
        found = [parse_shape(name)]
    else:
        generations = [find_generation(name)] if name else GENERATIONS
        found = [shape for generation in generations for shape in (all_shapes if every else common_shapes)(generation)]

    if json:
        print_json(_facts(found[0]) if is_one_shape else [_facts(shape) for shape in found])
        return
    print_table(
        ("NAME", "TOPOLOGY", "CHIPS", "HOSTS", "MACHINE", "PATHWAYS", "USD/HOUR"),
        (
            (s.name, s.topology, s.chips, s.hosts, s.machine.name, s.pathways_type, f"{_facts(s)['usdPerHour']:,.2f}")
            for s in found
        ),
    )
    if name:
        print(f"\nKnown zones: {', '.join(found[0].generation.zones)}")


def _facts(shape: "Shape") -> dict[str, Any]:
    return {
        "name": shape.name,
        "generation": shape.generation.name,
        "topology": shape.topology,
        "chips": shape.chips,
        "hosts": shape.hosts,
        "machineType": shape.machine.name,
        "gkeAccelerator": shape.generation.gke_accelerator,
        "pathwaysType": shape.pathways_type,
        "usdPerHour": round(shape.chips * shape.generation.usd_per_chip_hour, 2),
        "zones": shape.generation.zones,
    }
