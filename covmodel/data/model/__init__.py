"""The saved model: what a fit has learned about an assay. `content` has its records, and `file` its format."""

from covmodel.data.model.model import Model

__all__ = ["Model"]
