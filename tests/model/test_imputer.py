"""The folded head against the formula that it was trained with."""

import numpy as np
import torch

from cytovi_workflow.model.imputer import Head
from cytovi_workflow.model.imputer_training import standardised_prediction

SHAPES = {"first": (6, 5), "second": (6, 6), "second_bias": (6,), "last": (8, 6), "last_bias": (8,)}
SHAPES |= {
    "batches": (3, 6),
    "feature_mean": (5,),
    "feature_sd": (5,),
    "target_mean": (4,),
    "target_sd": (4,),
}


def test_a_stored_head_predicts_what_it_was_trained_to():
    torch.manual_seed(0)
    head = {name: torch.randn(shape) for name, shape in SHAPES.items()}
    head |= {name: head[name].exp() for name in ("feature_sd", "target_sd")}
    features, columns = torch.randn(50, 5), np.array([0, 3])
    folded = Head({name: tensor.numpy() for name, tensor in head.items()})
    for batch, found in zip([0, 2], folded.predict(features.numpy(), [0, 2], columns), strict=True):
        x = (features - head["feature_mean"]) / head["feature_sd"]
        mean, sd = standardised_prediction(head, x, torch.tensor([batch]))
        expected = mean * head["target_sd"] + head["target_mean"], sd * head["target_sd"]
        np.testing.assert_allclose(found, np.stack(expected)[..., columns], atol=1e-3, rtol=1e-4)
