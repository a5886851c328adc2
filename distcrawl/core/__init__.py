"""What every layer needs: errors, reasons, the clock, tasks and the JOBDIR folder."""
