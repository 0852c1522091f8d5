# A workflow of its own: the trial jobs of `cytovi-workflow doctor`, sent as an analysis's are.
import sys

sys.path.insert(0, config["library"])

from cytovi_workflow.pipeline.resources import gpu_resources, needs
from cytovi_workflow.pipeline.resources import site_of, use_site_environment
from cytovi_workflow.pipeline.rules import step_params
from cytovi_workflow.pipeline.submissions import group_submissions

FOLDER = config["folder"]
SITE = site_of(workflow.resource_settings.default_resources)
group_submissions(workflow)


for name, gpu in {
    "libraries": {},
    "training": gpu_resources(SITE, lambda _: True),
}.items():

    rule:
        name:
            f"doctor_{name}"
        output:
            findings=f"{FOLDER}/{name}.json",
        log:
            f"{FOLDER}/doctor_{name}.log",
        conda:
            "../../envs/model.yaml"
        threads: 1
        resources:
            **needs(3000, 10),
            **gpu,
        params:
            **step_params(config["conda"], FOLDER, f"doctor_{name}"),
        shell:
            "{params.command} {log:q}"


use_site_environment(workflow.rules, SITE)
