"""Run the application: python -m monai_siamgap.integrations.deploy -i STUDY -o OUTPUT [-m BUNDLE]"""

import sys

from monai_siamgap import UserError
from monai_siamgap.integrations.deploy import KneeGradingApp

if __name__ == "__main__":
    try:
        KneeGradingApp().run()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
