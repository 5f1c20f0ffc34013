"""Triton kernels for all that lies between the matrix products. Each reads its operands once, and computes in fp32.

Activations are contiguous, with a row for each token.
"""
# mypy: disable-error-code="no-untyped-def"
# Triton reads a kernel's annotations itself, and takes only its own.

import triton
import triton.language as tl


@triton.jit
def add_and_norm(X, BRANCH, WEIGHT, TOTAL, NORMED, epsilon, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0).to(tl.int64) * WIDTH + column, column < WIDTH
    x = tl.load(X + at, inside, 0)
    if BRANCH is not None:
        x += tl.load(BRANCH + at, inside, 0)
        tl.store(TOTAL + at, x, inside)
    x = x.to(tl.float32)
    scale = tl.rsqrt(tl.sum(x * x) / WIDTH + epsilon)
    tl.store(NORMED + at, x * scale * tl.load(WEIGHT + column, inside, 0), inside)


@triton.jit
def norm_backward(
    GRAD,
    X,
    WEIGHT,
    BYPASS,
    WEIGHT_GRAD,
    rows,
    epsilon,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
    ROWS: tl.constexpr,
):
    column = tl.arange(0, BLOCK)
    weight = tl.load(WEIGHT + column, column < WIDTH, 0).to(tl.float32)[None, :]
    weight_grad = tl.zeros((TILE, BLOCK), tl.float32)
    for first in range(0, ROWS, TILE):
        row = (tl.program_id(0).to(tl.int64) * ROWS + first + tl.arange(0, TILE))[:, None]
        at, inside = row * WIDTH + column[None, :], (row < rows) & (column[None, :] < WIDTH)
        x, grad = tl.load(X + at, inside, 0).to(tl.float32), tl.load(GRAD + at, inside, 0).to(tl.float32)
        bypass = tl.load(BYPASS + at, inside, 0) if BYPASS is not None else 0.0
        scale = tl.rsqrt(tl.sum(x * x, 1) / WIDTH + epsilon)[:, None]
        x *= scale
        weight_grad += grad * x
        grad *= weight
        tl.store(GRAD + at, (grad - x * (tl.sum(grad * x, 1) / WIDTH)[:, None]) * scale + bypass, inside)
    tl.atomic_add(WEIGHT_GRAD + column, tl.sum(weight_grad, 0), column < WIDTH, sem="relaxed")


@triton.jit
def rotate(
    SOURCE,
    TARGET,
    COS,
    SIN,
    sample_stride,
    head_stride,
    position_stride,
    target_stride,
    length,
    SIGN: tl.constexpr,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    HEADS_BLOCK: tl.constexpr,
    HALF_BLOCK: tl.constexpr,
):
    token = tl.program_id(0).to(tl.int64)
    head, column = tl.arange(0, HEADS_BLOCK)[:, None], tl.arange(0, HALF_BLOCK)[None, :]
    inside, position = (head < HEADS) & (column < HALF), token % length
    source = SOURCE + token // length * sample_stride + position * position_stride + head * head_stride + column
    first, second = tl.load(source, inside).to(tl.float32), tl.load(source + HALF, inside).to(tl.float32)
    if SIGN != 0:
        cos = tl.load(COS + position * HALF + column, column < HALF)
        sin = tl.load(SIN + position * HALF + column, column < HALF) * SIGN
        first, second = first * cos - second * sin, second * cos + first * sin
    target = TARGET + token * target_stride + head * (2 * HALF) + column
    tl.store(target, first, inside)
    tl.store(target + HALF, second, inside)


@triton.jit
def swiglu(GATE_UP, OUTPUT, count, WIDTH: tl.constexpr, BLOCK: tl.constexpr, BACKWARD: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    gates, inside = GATE_UP + at // WIDTH * (2 * WIDTH) + at % WIDTH, at < count
    gate, up = tl.load(gates, inside).to(tl.float32), tl.load(gates + WIDTH, inside).to(tl.float32)
    sigmoid = tl.sigmoid(gate)
    if BACKWARD:
        grad = tl.load(OUTPUT + at, inside).to(tl.float32) * sigmoid
        tl.store(gates, grad * up * (1 + gate * (1 - sigmoid)), inside)
        tl.store(gates + WIDTH, grad * gate, inside)
    else:
        tl.store(OUTPUT + at, gate * sigmoid * up, inside)


@triton.jit
def cross_entropy(LOGITS, TARGETS, WEIGHT, LOSSES, rows, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits, target = LOGITS + row * WIDTH, tl.load(TARGETS + row)
    largest, total = -float("inf"), 0.0
    for first in range(0, WIDTH, BLOCK):
        column = first + tl.arange(0, BLOCK)
        x = tl.load(logits + column, column < WIDTH, -float("inf"), eviction_policy="evict_last").to(tl.float32)
        before, largest = largest, tl.maximum(largest, tl.max(x))
        total = total * tl.exp(before - largest) + tl.sum(tl.exp(x - largest))
    log_total, counts = largest + tl.log(total), target >= 0
    tl.store(LOSSES + row, tl.where(counts, log_total - tl.load(logits + target, counts, 0), 0))
    weight = tl.where(counts, tl.load(WEIGHT) / rows, 0)
    tl.debug_barrier()  # The target's logit must have been read before any thread overwrites it.
    for first in range(0, WIDTH, BLOCK):
        column = first + tl.arange(0, BLOCK)
        x = tl.load(logits + column, column < WIDTH, eviction_policy="evict_first").to(tl.float32)
        tl.store(logits + column, (tl.exp(x - log_total) - (column == target)) * weight, column < WIDTH)
