# The graph comes from the planner in the fedsiege package; the rules only wire it up.
# Targets: all, and the stages data, pretrain, attacked, defended, evaluate, tables and track.
from pathlib import Path

from fedsiege.pipeline.workflow import Wiring, Workflow

if workflow.remote_exec:
    plan = Wiring()
else:
    # A login node shows no GPU, so a profile's request for one stands for it.
    asked = (workflow.resource_settings.overwrite_resources or {}).get("defended_training", {})
    plan = Workflow(
        Path("params.yaml"),
        overrides=config,
        remote_gpu="gpu" in asked and bool(asked["gpu"].value),
        cores=workflow.resource_settings.cores,
    )
FEDSIEGE = plan.command()


def parent_jobs(wildcards):
    return ancient(plan.parents(wildcards.job))


def describe_job(wildcards):
    return plan.describe(wildcards.job)


def job_priority(wildcards):
    return plan.priority(wildcards.job)


def time_options(wildcards, resources):
    return plan.time_options(resources.get("runtime"))


wildcard_constraints:
    job="[0-9a-f]+",


rule all:
    input:
        plan.target("tables", "track"),


include: "workflow/rules/data.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/results.smk"


onstart:
    plan.start(
        logs=[str(log) for job in workflow.dag.needrun_jobs() for log in job.log],
        verbose=workflow.output_settings.verbose or workflow.output_settings.printshellcmds,
    )


onsuccess:
    plan.succeed()


onerror:
    plan.fail()
