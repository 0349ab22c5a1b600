"""The one list of studies.

The configuration's sections, the included rule files, the SLURM groups, the site's menu and
`deatlas run --help` are all derived from it.
"""

from deatlas.studies.aede.plan import AedeStudy
from deatlas.studies.apwgnn.plan import ApwgnnStudy
from deatlas.studies.custom.plan import CustomStudy
from deatlas.studies.optimizers.plan import OptimizersStudy
from deatlas.studies.robustness.plan import RobustnessStudy
from deatlas.studies.study import ReportStudy, Study
from deatlas.studies.taxonomy.plan import TaxonomyStudy

STUDY_CLASSES: tuple[type[Study], ...] = (
    TaxonomyStudy,
    RobustnessStudy,
    OptimizersStudy,
    AedeStudy,
    ApwgnnStudy,
    CustomStudy,
)
DEFAULT_STUDY_NAME = TaxonomyStudy.name

REPORTS = {cls.name: cls.report for cls in STUDY_CLASSES if issubclass(cls, ReportStudy)}
MENU_TITLES = {name: report.menu_title for name, report in REPORTS.items()}
