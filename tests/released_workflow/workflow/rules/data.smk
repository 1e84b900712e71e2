rule download:
    input:
        parent_jobs,
    output:
        touch(plan.receipt("download", "{job}")),
    log:
        "logs/download/{job}.log",
    params:
        cells=describe_job,
    message:
        "{params.cells}"
    shell:
        "{FEDSIEGE} work {wildcards.job} 2>&1 | tee {log:q}"


use rule download as partition with:
    output:
        touch(plan.receipt("partition", "{job}")),
    log:
        "logs/partition/{job}.log",


rule data:
    input:
        plan.target(last="partition"),
    message:
        "The data is ready."
