"""Gradient descent on a parabola."""

import argparse
import time

from recipe_worker import Reporter

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--steps", type=int)
parser.add_argument("--pause", type=float, help="seconds that a step takes")
args = parser.parse_args()

reporter = Reporter()
reporter.train_start(max_steps=args.steps)
x = 1.0
for step in range(1, args.steps + 1):
    x -= args.lr * 2 * x
    time.sleep(args.pause)
    reporter.step(step, loss=x * x)
    if reporter.should_stop():
        break
