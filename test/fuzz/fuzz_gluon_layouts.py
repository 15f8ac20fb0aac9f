"""Random layouts of every kind, as Gluon source."""

import math


def bits(count):
    return count.bit_length() - 1


class Layouts:
    """Each fits the shape that it is asked for, in a kernel of so many warps and blocks."""

    def __init__(self, random, warps, blocks):
        self.random, self.warps, self.blocks = random, warps, blocks

    def factors(self, product, rank):
        factors = [1] * rank
        for _ in range(bits(product)):
            factors[self.random.randrange(rank)] *= 2
        return factors

    def order(self, rank):
        return self.random.sample(range(rank), rank)

    def cga(self, shape):
        """The bases of a cluster, and the shape of what each block then holds."""
        own, bases = list(shape), []
        for _ in range(bits(self.blocks)):
            axis, basis = self.random.randrange(len(shape)), [0] * len(shape)
            if own[axis] > 1 and self.random.random() < 0.7:
                basis[axis] = shape[axis] // own[axis]
                own[axis] //= 2
            bases.append(basis)
        return bases, own

    def registers(self, shape):
        kinds = [self.blocked] * 3 + [self.linear] * 2 + [self.sliced] * (len(shape) < 3)
        kinds += [self.accumulator, self.operand] * (len(shape) == 2)
        return self.random.choice(kinds)(shape)

    def blocked(self, shape):
        rank = len(shape)
        counts = [self.factors(n, rank) for n in (2 ** self.random.randrange(5), 32, self.warps)]
        return f"gl.BlockedLayout(*{counts}, {self.order(rank)}, {self.cga(shape)[0]})"

    def linear(self, shape):
        bases = unit_bases(shape)
        bases += [[0] * len(shape)] * max(5 + bits(self.warps * self.blocks) - len(bases), 0)
        bases += [[0] * len(shape)] * self.random.randrange(2)
        self.random.shuffle(bases)
        lanes, warps, blocks = (
            [bases.pop() for _ in range(n)] for n in map(bits, (32, self.warps, self.blocks))
        )
        if warps and self.random.random() < 0.2:
            warps[0] = [a ^ b for a, b in zip(warps[0], self.random.choice(lanes), strict=True)]
        return f"gl.DistributedLinearLayout({bases}, {lanes}, {warps}, {blocks}, {list(shape)})"

    def sliced(self, shape):
        axis = self.random.randrange(len(shape) + 1)
        return f"gl.SliceLayout({axis}, {self.registers((*shape[:axis], 1, *shape[axis:]))})"

    def accumulator(self, shape, version=None, cga=None):
        version = version or self.random.choice([2, 3] if self.warps >= 4 else [2])
        group = 4 if version == 3 else 1
        rows, columns = self.factors(self.warps // group, 2)
        step = (
            [16, min(8 << self.random.randrange(4), max(shape[1] // columns, 8)), 16]
            if version == 3
            else [16, 8]
        )
        cga = cga or self.cga(shape)[0]
        return (
            f"gl.NVMMADistributedLayout([{version}, 0], {[rows * group, columns]}, {step}, {cga})"
        )

    def operand(self, shape):
        side, width = self.random.randrange(2), self.random.choice([1, 2, 4, 8])
        return f"gl.DotOperandLayout({side}, {self.accumulator(shape, 2)}, {width})"

    def shared(self, shape, size):
        return self.random.choice([self.swizzled, self.for_tma, self.shared_linear, self.padded])(
            shape, size
        )

    def swizzled(self, shape, _size, cga=None):
        vector, period, phases = (2 ** self.random.randrange(4) for _ in range(3))
        cga = self.cga(shape)[0] if cga is None else cga
        order = self.order(len(shape))
        return f"gl.SwizzledSharedLayout({vector}, {period}, {phases}, {order}, {cga})"

    def for_tma(self, shape, size, transposed=None, cga=None):
        transposed = (
            len(shape) == 2 and self.random.random() < 0.3 if transposed is None else transposed
        )
        cga, own = cga or self.cga(shape)
        row = own[0 if transposed else -1]
        widths = [
            width for width in (32, 64, 128) if width <= row * size and math.prod(own) >= 8 * row
        ]
        width = self.random.choice([0, *widths, *widths])
        return (
            f"gl.NVMMASharedLayout({width}, {8 * size}, {len(shape)}, {transposed}, False, {cga})"
        )

    def shared_linear(self, shape, size):
        bases = unit_bases(shape)
        self.random.shuffle(bases)
        if len(bases) < 2 + bits(self.blocks):
            return self.swizzled(shape, size)
        blocks = [bases.pop() for _ in range(bits(self.blocks))]
        for _ in range(self.random.randrange(4)):
            to, other = self.random.sample(range(len(bases)), 2)
            bases[to] = [a ^ b for a, b in zip(bases[to], bases[other], strict=True)]
        return f"gl.SharedLinearLayout({bases}, {blocks})"

    def padded(self, shape, _size):
        intervals = self.random.sample([8, 16, 32, 128, 512], self.random.randint(1, 2))
        pairs = [[interval, 2 ** self.random.randrange(4)] for interval in intervals]
        order, cga = self.order(len(shape)), self.cga(shape)[0]
        return f"gl.PaddedSharedLayout.with_identity_for({pairs}, {list(shape)}, {order}, {cga})"


def unit_bases(shape):
    return [
        [1 << bit if each == axis else 0 for each in range(len(shape))]
        for axis, extent in enumerate(shape)
        for bit in range(bits(extent))
    ]
