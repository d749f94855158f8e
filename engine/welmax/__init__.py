"""Who should get the treatment? Provably best readable rules, with an honest gain.

`__init__.pyi` lists the public names. Each is imported on first use, so that `import welmax` is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
