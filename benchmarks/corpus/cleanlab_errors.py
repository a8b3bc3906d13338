"""What cleanlab makes of a case, given the embeddings that the audit uses."""

import numpy as np

from cbpf_jax.attacks import poisoning
from cbpf_jax.auditing.eyes import backbone
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Feature
from corpus.running import plant


def errors(case, cut, workdir):
    """With its defaults: five folds of logistic regression, and confident learning."""
    from cleanlab.classification import CleanLearning

    data, roles, _ = plant(case, cut(case.subset), workdir)
    eye = backbone.Backbone(backbone.locate(backbone.DEFAULT), workdir.cache)
    features = eye.features(Feature.CONTENT, Gallery(data.images), np.arange(len(data)))
    learner = CleanLearning(seed=0, find_label_issues_kwargs={"n_jobs": 1})
    flagged = learner.find_label_issues(features, data.labels)["is_label_issue"].to_numpy()
    poison = roles == poisoning.POISON
    return {
        "poison_kept": int(np.sum(poison & ~flagged)),
        "clean_removed": int(np.sum(flagged & ~poison)),
    }
