"""A Hydra app for the stock launcher: one plain training, or with `epochs=0` nothing at all."""

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig

ConfigStore.instance().store(
    name="config", node={"model": "mlp", "epochs": 0, "lr": 0.1, "weight_decay": 0.0, "seed": 0}
)


@hydra.main(config_path=None, config_name="config")
def app(config: DictConfig) -> None:
    if config.epochs:
        from benchmarks.baselines import Work

        Work(config.model, epochs=config.epochs, lr=config.lr, decay=config.weight_decay).plain()


if __name__ == "__main__":
    app()
