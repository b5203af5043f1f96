"""How easily a table's rows could be re-identified, and what would make that harder.

>>> found = audit({"zip": ["01234", "1234", "1234"], "sex": ["F", "M", "M"]}, quasi=["zip", "sex"])
>>> print(found.summary["k"], found.summary["uniques"], found.risks)
1 1 [1.  0.5 0.5]
"""

from justenough_jax.audit.examination import Audit, audit
from justenough_jax.audit.release import write_risks, write_table

__all__ = ["Audit", "audit", "write_risks", "write_table"]
