"""Importing fitted models: scikit-learn's trees and pipelines, XGBoost, LightGBM and CatBoost."""
