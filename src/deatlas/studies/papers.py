"""The papers that the studies repeat, cited as fully as we can confirm."""

from deatlas.reporting.page import Paper

TAXONOMY = Paper(
    "The paper: “Behavioural taxonomy of functions from DE runs: from a local descriptor (argmin)"
    " to a global one (convergence profile)”, in Russian.",
    "We cannot confirm its author, date or place of publication. We had its prose and tables, but"
    " not its displayed formulas, its code or its list of functions.",
    "Поведенческая таксономия функций по результатам прогона DE: от локального дескриптора"
    " (argmin) к глобальному (профиль сходимости)",
    "ru",
)
AEDE = Paper(
    "The paper: A. E. Sopov and E. A. Sopov, “Evolutionary algorithm with an autoencoder-based"
    " dimensionality reduction mechanism”, Siberian Aerospace Journal 27(1), 2026. The journal"
    " publishes in Russian and English.",
    "We cannot confirm its pages or DOI. We had its prose and tables, but not its figures or code.",
)
APWGNN = Paper(
    "The paper: Lu Minfang, Zong Wei, Chen Meihan, Yang Bo, Wang Lin and Zhang Bo (University of"
    " Jinan), on a world generative neural network with affinity propagation clustering, in"
    " Chinese.",
    "We cannot confirm its exact title, date or place of publication. We had its prose and first"
    " two equations, but not its figures, its tables' values, its network sizes or its code.",
)
