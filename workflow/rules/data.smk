rule download:
    input:
        parent_jobs,
    output:
        touch(plan.receipt("download", "{job}")),
    log:
        "logs/download/{job}.log",
    priority: job_priority
    params:
        cells=describe_job,
        time=time_options,
    message:
        "{params.cells}"
    shell:
        "{FEDSIEGE} work {wildcards.job} {params.time} > {log:q} 2>&1"


use rule download as partition with:
    output:
        touch(plan.receipt("partition", "{job}")),
    log:
        "logs/partition/{job}.log",


rule data:
    input:
        plan.target(last="partition"),
