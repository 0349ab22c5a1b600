"""Run `snakemake --cores N [TARGET] [--config seeds=4]`. Settings: workflow/config.yaml."""


include: "workflow/rules/common.smk"


for study_name in STUDIES:

    include: f"workflow/rules/{study_name}.smk"


include: "workflow/rules/site.smk"
include: "workflow/rules/bundled.smk"


PLANNER.complete_rules()


rule all:
    default_target: True
    input:
        getattr(rules, DEFAULT_STUDY_NAME).input,


rule studies:
    input:
        [getattr(rules, study_name).input for study_name in REPORTS],
