"""The least that Hydra's stock launcher can be asked to submit: an app with three keys that does nothing."""

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig

ConfigStore.instance().store(name="config", node={"lr": 0.1, "weight_decay": 0.0, "seed": 0})


@hydra.main(config_path=None, config_name="config", version_base="1.3")
def app(config: DictConfig) -> None:
    print(config)


if __name__ == "__main__":
    app()
