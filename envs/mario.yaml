# pyMARIO pins numpy, pandas, scipy and scikit-learn to releases that need Python 3.8.
channels:
  - conda-forge
dependencies:
  - python=3.8
  - pip
  - pip:
      - pyMARIO==0.0.2
      - matplotlib==3.7.5
      - seaborn==0.13.2
