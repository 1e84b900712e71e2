# Snakemake only counts GPUs. The worker picks a free one, or else trains on the CPU.
rule clean_pretraining:
    input:
        parent_jobs,
    output:
        touch(plan.receipt("pretrain", "{job}")),
    log:
        "logs/pretrain/{job}.log",
    resources:
        gpu=1,
    params:
        cells=describe_job,
    message:
        "{params.cells}"
    shell:
        "{FEDSIEGE} work {wildcards.job} 2>&1 | tee {log:q}"


use rule clean_pretraining as attacked_training with:
    output:
        touch(plan.receipt("attacked", "{job}")),
    log:
        "logs/attacked/{job}.log",


use rule clean_pretraining as defended_training with:
    output:
        touch(plan.receipt("defended", "{job}")),
    log:
        "logs/defended/{job}.log",


use rule clean_pretraining as attack_evaluation with:
    output:
        touch(plan.receipt("evaluate", "{job}")),
    log:
        "logs/evaluate/{job}.log",


rule pretrain:
    input:
        plan.target(last="pretrain"),
    message:
        "Every stage up to pretrain is done."


rule attacked:
    input:
        plan.target(last="attacked"),
    message:
        "Every stage up to attacked is done."


rule defended:
    input:
        plan.target(last="defended"),
    message:
        "Every stage up to defended is done."


rule evaluate:
    input:
        plan.target(last="evaluate"),
    message:
        "Every stage up to evaluate is done."
