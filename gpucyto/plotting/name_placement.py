"""Where the names of groups go on a drawn tree.

Each name is tried at many angles and distances around its group's nodes, and a fine grid tells which tries are clear of
the tree. A name goes without a leader line only if it is right beside its own group and clearly further from all
others. Elsewhere it pays for the length of its leader, and for what that runs over. The names then take turns to move
to their cheapest place, while a clash with another name costs more each round and is at last forbidden. A name with no
place left is dropped, small groups first. Points are complex numbers, and gaps are in lines of text.
"""

from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array

NO_GROUP = -1
EMPTY = -2  # as the owner of a cell
MOST_NAMES = 50  # more cannot be read in one figure
MOST_ANCHORS = 48  # nodes to try a name around. This and the next two bound the time.
MOST_PLACES = 400  # that a name chooses from
MOST_CELLS = 500  # along the frame
PLACES_PER_LINE = 1.5  # closer ones count as one, so that the choices differ
CELLS_PER_LINE = 6  # fine enough to find the lanes between branches
DIRECTIONS = np.exp(2j * np.pi * np.arange(24) / 24)
BESIDE_GAPS = (0.25, 0.45)  # from a node to a name that needs no leader
LEADER_GAPS = (1.0, 1.5, 2.2, 3, 4, 5.5, 7, 9, 12, 16, 21, 27)  # a shorter leader would not be seen
CLEARLY_FURTHER = 0.7  # how much further other groups must be, for a name to belong to the nearest at a glance

# Costs, in lines of a leader's length.
LEADER_COST = 3.0  # of having one at all, so that a name goes beside its group where it can
CROWDING_COST = 10.0  # of a name that has a leader but lies close to another group: a last resort
OVER_TREE_COST = 5.0  # for each line that a leader runs over the tree
CROSSING_COST = 15.0  # of two leaders that cross, where the eye can take the wrong one
OFF_CENTER_COST = 0.15  # for each line from the middle of the group, so that a name speaks for all of it
CLASH_COSTS = (0.5, 1, 2, 4, 8, 16, 32, 64, np.inf, np.inf)  # by round; the last lets dropped names back in

# A place for a name. `half` is half its box's diagonal, and its leader runs from `start` to `anchor`.
PLACE = np.dtype(
    [("center", complex), ("half", complex), ("start", complex), ("anchor", complex), ("beside", bool), ("cost", float)]
)


class PlacedName(NamedTuple):
    group: int
    center: tuple[float, float]  # of the label's box
    anchor: tuple[float, float]  # on the rim of one of the group's nodes
    leader_start: tuple[float, float]  # on the border of the box
    needs_leader: bool
    cost: float  # how poor the place is, in lines of a leader's length


class TreeGrid:
    """Square cells over the frame, and the group whose nodes or edges touch each. An edge counts with its child.

    A cell that several groups touch belongs to NO_GROUP.
    """

    def __init__(self, positions: Array, radii: Array, edges: Array, groups: Array, frame: Array, line: float) -> None:
        self.low, self.high = frame @ [1, 1j]
        extent = frame[1] - frame[0]
        self.step = max(line / CELLS_PER_LINE, extent.max() / MOST_CELLS)
        self.shape = tuple((extent / self.step).astype(int) + 1)
        # A disc in the middle of each edge stands for the outline, which is as wide there as the smaller node.
        points = positions @ [1, 1j]
        centers = np.append(points, points[edges - 1].mean(axis=1))
        reaches = np.append(radii, radii[edges - 1].min(axis=1)) + self.step / np.sqrt(2)
        edge_groups = groups[edges[:, 1] - 1]
        under_discs, discs = self.under_discs(centers, reaches)
        under_edges, lines = self.under_lines(*points[edges.T - 1])
        cells = np.append(under_discs, under_edges)
        touching = np.append(np.append(groups, edge_groups)[discs], edge_groups[lines])
        owners = np.full(self.shape, EMPTY, np.int32).ravel()
        owners[cells] = touching
        owners[cells[owners[cells] != touching]] = NO_GROUP
        self.owners = owners.reshape(self.shape)
        self.covered = self.owners != EMPTY
        self.covered_sums = summed_area(self.covered)

    def index(self, points: Array) -> tuple[Array, Array]:
        scaled = (points - self.low) / self.step
        columns = np.clip(scaled.real, 0, self.shape[0] - 1).astype(int)
        rows = np.clip(scaled.imag, 0, self.shape[1] - 1).astype(int)
        return columns, rows

    def under_discs(self, centers: Array, radii: Array) -> tuple[Array, Array]:
        """The cells whose middles lie in discs, and the disc for each."""
        left, bottom = self.index(centers - radii * (1 + 1j))
        right, top = self.index(centers + radii * (1 + 1j))
        heights = top - bottom + 1
        discs, places = _numbered((right - left + 1) * heights)
        columns = left[discs] + places // heights[discs]
        rows = bottom[discs] + places % heights[discs]
        inside = np.abs(self.low + self.step * (columns + 0.5 + 1j * (rows + 0.5)) - centers[discs]) <= radii[discs]
        return (columns * self.shape[1] + rows)[inside], discs[inside]

    def under_lines(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        """The cell at every step along straight lines, and the line for each."""
        counts = (np.abs(ends - starts) / self.step).astype(int) + 1
        lines, steps = _numbered(counts)
        along = (steps + 0.5) / counts[lines]
        columns, rows = self.index(starts[lines] + along * (ends - starts)[lines])
        return columns * self.shape[1] + rows, lines

    def boxes_touch(self, sums: Array, centers: Array, halves: Array) -> Array:
        """Whether each box touches one of the cells that a summed-area table counts."""
        left, bottom = self.index(centers - halves)
        right, top = self.index(centers + halves)
        return sums[right + 1, top + 1] - sums[left, top + 1] - sums[right + 1, bottom] + sums[left, bottom] > 0


def summed_area(cells: Array) -> Array:
    sums = np.zeros(np.add(cells.shape, 1), np.int32)
    sums[1:, 1:] = cells
    return sums.cumsum(axis=1, out=sums).cumsum(axis=0, out=sums)


def _numbered(counts: Array) -> tuple[Array, Array]:
    """For items with so many parts each: the item of every part, and its number there."""
    items = np.repeat(np.arange(len(counts)), counts)
    return items, np.arange(len(items)) - (np.cumsum(counts) - counts)[items]


def place_names(
    positions: Array, radii: Array, edges: Array, groups: Array, sizes: Array, frame: Array
) -> list[PlacedName]:
    """Places for the names of as many groups as there is room for, the largest in area first.

    positions, radii: of the nodes, with any outline that names must keep off.
    edges: pairs (parent, child), numbered from 1.
    groups: each node's row in `sizes`, or NO_GROUP.
    sizes: the (width, height) of each group's label. The least height is taken for a line of text.
    frame: [[left, bottom], [right, top]], which every name stays inside.
    """
    grouped = groups != NO_GROUP
    if not grouped.any():
        return []
    areas = np.bincount(groups[grouped], radii[grouped] ** 2)
    largest = np.argsort(-areas, kind="stable")[: min(MOST_NAMES, np.count_nonzero(areas))]
    line = sizes[:, 1].min()
    grid = TreeGrid(positions, radii, edges, groups, frame, line)
    options = []
    for group in largest:
        members = groups == group
        places = _places_around(positions[members] @ [1, 1j], radii[members], sizes[group] @ [0.5, 0.5j], line)
        options.append(_cheapest_places(places, grid, group, line))
    chosen, named = _take_turns(options)
    return [_placed_name(group, place) for group, place in zip(largest[named], chosen, strict=True)]


def _places_around(points: Array, radii: Array, half: complex, line: float) -> Array:
    """Boxes at every gap and in every direction from a group's nodes."""
    nodes = np.arange(len(points))
    if len(nodes) > MOST_ANCHORS:
        outermost = np.argmax((points[:, None] / DIRECTIONS).real + radii[:, None], axis=0)
        nodes = np.union1d(outermost, np.linspace(0, nodes[-1], MOST_ANCHORS - len(DIRECTIONS)).astype(int))
    nodes, directions, gaps = (each.ravel() for each in np.meshgrid(nodes, DIRECTIONS, BESIDE_GAPS + LEADER_GAPS))
    places = np.zeros(len(nodes), PLACE)
    places["half"] = half
    places["beside"] = gaps <= max(BESIDE_GAPS)
    places["anchor"] = points[nodes] + radii[nodes] * directions
    places["start"] = places["anchor"] + line * gaps * directions
    # A box beside a node turns its nearest point to it. A leader meets the middle of a side, where it is unambiguous.
    steep = np.abs(directions.imag) > 2 * np.abs(directions.real)
    across = np.sign(directions.real.round(6)) * (places["beside"] | ~steep)
    up = np.sign(directions.imag.round(6)) * (places["beside"] | steep)
    places["center"] = places["start"] + across * half.real + 1j * up * half.imag
    off_center = np.abs(places["center"] - np.average(points, weights=radii**2)) / line
    places["cost"] = gaps + LEADER_COST * ~places["beside"] + OFF_CENTER_COST * off_center
    return places


def _cheapest_places(places: Array, grid: TreeGrid, group: int, line: float) -> Array:
    """Of the places that are inside the frame and clear of the tree, the cheapest one in each neighbourhood."""
    inside = _within(places["center"] - (grid.low + grid.high) / 2, (grid.high - grid.low) / 2 - places["half"])
    places = places[inside & ~grid.boxes_touch(grid.covered_sums, places["center"], places["half"])]
    clearances = line * CLEARLY_FURTHER + places["beside"] * np.abs(places["start"] - places["anchor"])
    of_others = summed_area(grid.covered & (grid.owners != group))
    crowded = grid.boxes_touch(of_others, places["center"], places["half"] + clearances * (1 + 1j))
    cells, leaders = grid.under_lines(places["start"], places["anchor"])
    over_tree = np.bincount(leaders, grid.covered.take(cells), len(places)) * grid.step / line
    places["cost"] += CROWDING_COST * crowded + OVER_TREE_COST * over_tree
    places = places[~(crowded & places["beside"])]
    places = places[np.argsort(places["cost"], kind="stable")]
    _, firsts = np.unique(np.round(places["center"] / line * PLACES_PER_LINE), return_index=True)
    return places[np.sort(firsts)[:MOST_PLACES]]


def _take_turns(options: list[Array]) -> tuple[Array, Array]:
    """The names' places, and which names found one. The last names move first, so they are the ones to give way."""
    places = np.concatenate(options)
    borders = np.cumsum([0, *map(len, options)])
    chosen = np.full(len(options), -1)
    named = np.zeros(len(options), bool)
    clashes, crossings = np.zeros((2, len(options), len(places)), bool)  # of each name's choice with every place
    for clash_cost in CLASH_COSTS:
        for name in reversed(range(len(options))):
            named[name] = False
            own = slice(borders[name], borders[name + 1])
            penalties = np.where(
                clashes[named, own], clash_cost, crossings[named, own] * min(clash_cost, CROSSING_COST)
            )
            costs = options[name]["cost"] + penalties.sum(axis=0)
            named[name] = np.isfinite(costs).any()
            if named[name] and chosen[name] != own.start + costs.argmin():
                chosen[name] = own.start + costs.argmin()
                clashes[name], crossings[name] = _conflicts(places, places[chosen[name]])
    return places[chosen[named]], named


def _conflicts(places: Array, other: Array) -> tuple[Array, Array]:
    """Whether each place hides part of another or is hidden by it, and whether their leaders cross."""
    overlaps = _within(places["center"] - other["center"], places["half"] + other["half"])
    clashes = overlaps | _leader_meets_box(places, other) | _leader_meets_box(other, places)
    return clashes, _straddles(places, other) & _straddles(other, places)


def _leader_meets_box(leaders: Array, boxes: Array) -> Array:
    """They meet unless they are apart along x, along y or across the leader (the separating axis theorem)."""
    reach = (leaders["anchor"] - leaders["start"]) / 2
    offsets = boxes["center"] - leaders["start"] - reach
    box_across = boxes["half"].real * np.abs(reach.imag) + boxes["half"].imag * np.abs(reach.real)
    near = _within(offsets, boxes["half"] + np.abs(reach.real) + 1j * np.abs(reach.imag))
    return near & (np.abs((offsets * reach.conj()).imag) < box_across)


def _straddles(first: Array, second: Array) -> Array:
    """Whether the ends of the second leader are on opposite sides of the first."""
    turn = (first["anchor"] - first["start"]).conj()
    return ((second["start"] - first["start"]) * turn).imag * ((second["anchor"] - first["start"]) * turn).imag < 0


def _within(offsets: Array, half: Array) -> Array:
    return (np.abs(offsets.real) < half.real) & (np.abs(offsets.imag) < half.imag)


def _placed_name(group: int, place: Array) -> PlacedName:
    center, anchor, start = ((float(place[key].real), float(place[key].imag)) for key in ("center", "anchor", "start"))
    return PlacedName(int(group), center, anchor, start, needs_leader=not place["beside"], cost=float(place["cost"]))
