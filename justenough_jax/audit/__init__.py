"""How easily a table's rows could be re-identified, and what would make that harder.

>>> table = {"zip": ["01234", "1234", "1234"], "sex": ["F", "M", "M"]}
>>> audited = audit(table, quasi=["zip", "sex"])
>>> print(audited.summary["k"], audited.summary["uniques"], audited.risks)
1 1 [1.  0.5 0.5]
"""

from justenough_jax.audit.examination import Audit, audit
from justenough_jax.audit.release import write_risks, write_table

__all__ = ["Audit", "audit", "write_risks", "write_table"]
