"""Front ends that bring existing trees and rules into the IR."""
