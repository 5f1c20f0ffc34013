import pytest
import torch
from torch.optim import lr_scheduler as schedulers

from recipe_worker.live import describe, scheduler_length


def test_groups_name_their_trainable_parameters_and_give_the_rate_before_any_schedule():
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Linear(3, 1).requires_grad_(False))
    model.config = {"width": 3}
    stray = torch.nn.Parameter(torch.zeros(1))
    groups = [{"params": [model[0].weight, model[1].weight]}, {"params": [model[0].bias, stray], "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, lr=0.5, weight_decay=0.1)
    fields = describe(torch.nn.DataParallel(model), optimizer, schedulers.LinearLR(optimizer, 0.1))
    assert fields["optimizer_groups"] == [
        {"lr": 0.5, "weight_decay": 0.1, "parameters": ["0.weight"]},
        {"lr": 0.5, "weight_decay": 0, "parameters": ["0.bias", "<parameter 1 of group 1>"]},
    ]
    assert (fields["trainable"], fields["parameters"]) == (["0.weight", "0.bias"], 13)
    assert (fields["modules"], fields["dtypes"]) == ({"": {"width": 3}}, {"parameters": ["fp32"]})


@pytest.mark.parametrize(
    ("make", "length"),
    [
        (lambda o: schedulers.CosineAnnealingLR(o, 20), 20),
        (lambda o: schedulers.OneCycleLR(o, 0.1, total_steps=20), 20),
        (lambda o: schedulers.PolynomialLR(o, 20), 20),
        (lambda o: schedulers.LinearLR(o, 1.0, 0.1, 20), 20),
        (lambda o: schedulers.SequentialLR(o, [schedulers.LinearLR(o), schedulers.CosineAnnealingLR(o, 15)], [5]), 20),
        (lambda o: schedulers.ChainedScheduler([schedulers.LinearLR(o), schedulers.CosineAnnealingLR(o, 20)]), 20),
        (lambda o: schedulers.LinearLR(o, 0.1, 1.0, 5), None),
        (lambda o: schedulers.StepLR(o, 5), None),
        (lambda o: schedulers.LambdaLR(o, lambda step: 1), None),
    ],
)
def test_a_schedulers_length_is_given_only_where_it_has_one(make, length):
    assert scheduler_length(make(torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1))) == length
