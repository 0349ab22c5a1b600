# From a checkout: conda env create -f environment.yml && conda activate deatlas
name: deatlas
channels:
  - conda-forge
dependencies:
  - python =3.14
  - pip
  # pyproject.toml lists the rest, Snakemake included.
  - pip:
      - --editable .
