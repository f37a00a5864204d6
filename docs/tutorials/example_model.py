"""Train a small ResNet on `example/train` in plain PyTorch, as a stand-in for your own model."""

import timm
import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

torch.manual_seed(0)
images = ImageFolder("example/train", transforms.Compose([transforms.Resize(32), transforms.ToTensor()]))
net = timm.create_model("resnet10t", num_classes=10)
optimizer = torch.optim.AdamW(net.parameters(), 1e-3)
for _ in range(3):
    for inputs, labels in DataLoader(images, 50, shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(inputs), labels).backward()
        optimizer.step()
torch.save(net.state_dict(), "example/best.pth")
