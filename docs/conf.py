"""The manual's site. Its sources start at the repository's root, so links also work in a clone."""

import logging
import os

from cytovi_workflow import __version__

logging.getLogger("faiss").setLevel(logging.WARNING)

project = "cytovi-workflow"
copyright = "the cytovi-workflow contributors"
release = __version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["docs/**", "config/README.md", "CHANGELOG.md"]
myst_heading_anchors = 4

nb_execution_mode = os.environ.get("NOTEBOOKS", "force")
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600

autodoc_typehints = "none"
add_module_names = False
napoleon_use_rtype = False
default_role = "literal"

html_theme = "furo"
html_title = f"{project} {release}"
html_copy_source = False
templates_path = ["templates"]
html_additional_pages = {"index": "start.html"}
