"""The HTML report, and the display of trees and diffs in notebooks."""
